"""The UnicodeScripts pre-tokenizer, as one pattern."""

from mergescope.spec import Pattern

# Those of Unicode 9.0, by their ISO 15924 codes. Han, Hiragana and Katakana count as one.
_SCRIPTS = """
Adlm Aghb Ahom Arab Armi Armn Avst Bali Bamu Bass Batk Beng Bhks Bopo Brah Brai Bugi Buhd Cakm Cans Cari Cham Cher Copt
Cprt Cyrl Deva Dsrt Dupl Egyp Elba Ethi Geor Glag Goth Gran Grek Gujr Guru Hang Hani Hano Hatr Hebr Hluw Hmng Hung Ital
Java Kali Khar Khmr Khoj Knda Kthi Lana Laoo Latn Lepc Limb Lina Linb Lisu Lyci Lydi Mahj Mand Mani Marc Mend Merc Mero
Mlym Modi Mong Mroo Mtei Mult Mymr Narb Nbat Newa Nkoo Ogam Olck Orkh Orya Osge Osma Palm Pauc Perm Phag Phli Phlp Phnx
Plrd Prti Rjng Runr Samr Sarb Saur Sgnw Shaw Shrd Sidd Sind Sinh Sora Sund Sylo Syrc Tagb Takr Tale Talu Taml Tang Tavt
Telu Tfng Tglg Thaa Thai Tibt Tirh Ugar Vaii Wara Xpeo Xsux Yiii Zinh Zyyy
"""
# Characters that `tokenizers` gives another script than today's Unicode does.
_MOVED = {"Hani": r"\u30FC", "Zyyy": r"\u0589\u061C", "Deva": r"\u0953\u0954"}


def script_runs() -> Pattern:
    """Return a pattern for a run of characters of one script.

    Spaces and unassigned characters join the run before them. At the start of a text they match nothing.
    """
    all_moved = "".join(_MOVED.values())
    runs = []
    for script in _SCRIPTS.split():
        in_unicode = r"\p{Hani}\p{Hira}\p{Kana}" if script == "Hani" else rf"\p{{{script}}}"
        moved_here = _MOVED.get(script, "")
        members = f"[{in_unicode}&&[^ {all_moved}]]{moved_here}"
        runs.append(rf"[{members}][{members} \p{{Cn}}\p{{Co}}]*")
    return Pattern("|".join(runs), "oniguruma", "9.0")
