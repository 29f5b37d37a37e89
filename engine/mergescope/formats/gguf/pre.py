"""What each value of `tokenizer.ggml.pre` makes llama.cpp do.

These are the patterns as llama.cpp runs them, which is not always as the model's authors wrote them: it sees every
letter beyond ASCII as both upper and lower case, and some of its splitters are written by hand.
"""

from typing import Literal, NamedTuple

from mergescope.spec import Lowercase, Pattern, Replace, Split, Step, UnicodeVersion

UNICODE: UnicodeVersion = "15.1"


class Pre(NamedTuple):
    """The settings that llama.cpp selects for one value of `tokenizer.ggml.pre`."""

    split: tuple[Step, ...]
    normalize: tuple[Step, ...] = ()
    byte_level: bool = True  # Otherwise characters are merged, and <0xXX> tokens are the fallback.
    metaspace: bool = False  # Spaces are spelled ▁.
    whole_chunks: Literal["never", "always", "newlines"] = "never"  # Which chunks are looked up before merging.
    add_bos: bool = False  # Used if the file has no add_bos_token key.
    clean_spaces: bool = False  # Decoding removes the space before punctuation.
    default_bos: int | None = 11  # Used if the file has no bos_token_id key.


def pattern(source: str) -> Pattern:
    """Return a regular expression that follows llama.cpp's version of Unicode."""
    return Pattern(source, unicode=UNICODE)


def literal(text: str, content: str) -> Replace:
    """Return a step that replaces `text` with `content`."""
    return Replace(Pattern(text, "literal"), content)


def _splits(*sources: str) -> tuple[Step, ...]:
    """Return one split step for each pattern. Each step cuts the chunks that the one before it left."""
    return tuple(Split(pattern(source)) for source in sources)


def _any(*branches: str) -> str:
    return "|".join(branches)


def _by_case(suffix: str = "") -> str:
    """Return a pattern for a word that ends where lower case turns to upper: `camelCase` -> `camel`, `Case`."""
    return _any(f"{_LEAD}{_UPPER}*{_LOWER}+{suffix}", f"{_LEAD}{_UPPER}+{_LOWER}*{suffix}")


_CONTRACTION = r"(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])"
_LEAD = r"[^\r\n\p{L}\p{N}]?"  # The one space or sign that a word may start with.
_WORD = _LEAD + r"\p{L}+"
_MARKED = r"[\p{L}\p{M}]+"  # Letters and their combining marks.
_UPPER = r"(?:[^\P{L}a-z]|\p{M})"  # A mark, or any letter but a to z.
_LOWER = r"(?:[^\P{L}A-Z]|\p{M})"  # A mark, or any letter but A to Z.
_DIGIT = r"\p{N}"
_DIGITS = r"\p{N}+"
_THREE_DIGITS = r"\p{N}{1,3}"  # 12345 -> 123, 45
_DIGITS_FROM_RIGHT = r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))"  # 12345 -> 12, 345
_OTHERS = r" ?[^\s\p{L}\p{N}]+"  # Anything but whitespace, letters and digits.
_SIGNS = _OTHERS + r"[\r\n]*"
_SIGNS_SLASH = _OTHERS + r"[\r\n/]*"
_SYMBOLS = r" ?[\p{P}\p{S}]+"
_SPACES = r"\s+(?!\S)|\s+"  # The last space before a word is left for that word.
_LINES = r"\s*[\r\n]+|" + _SPACES  # Whitespace up to its last line end, or else as above.
_NEWLINES = r"[^\n]+|\n+"
_HAN_KANA = r"[\u4E00-\u9FA5\u3040-\u30FF]+"
_HAN = r"\u3400-\u4DBF\u4E00-\u9FFF\uF900-\uFAFF\U00020000-\U0002A6DF\U0002A700-\U0002EBEF\U0002F800-\U0002FA1F"
# DeepSeek's range from U+0800, less the whitespace in it, which llama.cpp never matches with a range.
_FAR_SCRIPTS = (
    r"[\u0800-\u167F\u1681-\u1FFF\u200B-\u2027\u202A-\u202E\u2030-\u205E\u2060-\u2FFF\u3001-\u9FA5\uAC00-\uD7FF]+"
)
# U+8C48 is what llama.cpp has, where U+F900 was presumably meant.
_ASIAN = (
    r"[\u0E40-\u0EFF\u1000-\u109F\u1100-\u11FF\u1780-\u17FF\u2F00-\u2FDF\u3040-\u30FF\u3400-\u4DBF\u4E00-\u9FFF"
    r"\u8C48-\uFAFF\uFF65-\uFF9F]+"
)
_CASED = (
    r"A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-\u02AF\u0370-\u0373\u0376"
    r"\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F"
    r"\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5\u13F8-\u13FD\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77"
    r"\u1D79-\u1D9A\u1E00-\u1F15\u1F18-\u1F1D\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D\u1F5F-\u1F7D"
    r"\u1F80-\u1FB4\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB\u1FE0-\u1FEC\u1FF2-\u1FF4"
    r"\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124\u2126\u2128\u212A-\u212D\u212F-\u2134\u2139"
    r"\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184\u2C00-\u2C7B\u2C7E-\u2CE4\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D"
    r"\uA680-\uA69B\uA722-\uA76F\uA771-\uA787\uA78B-\uA78E\uAB70-\uABBF\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A"
    r"\uFF41-\uFF5A\U00010400-\U0001044F\U000104B0-\U000104D3\U000104D8-\U000104FB\U00010C80-\U00010CB2"
    r"\U00010CC0-\U00010CF2\U000118A0-\U000118DF\U0001E900-\U0001E943"
)

_GPT2 = _any(r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+", _OTHERS, _SPACES)
_LLAMA3 = _any(_CONTRACTION, _WORD, _THREE_DIGITS, _SIGNS, _LINES)
_QWEN2 = _any(_CONTRACTION, _WORD, _DIGIT, _SIGNS, _LINES)
_GPT4O = _any(_by_case(_CONTRACTION + "?"), _THREE_DIGITS, _SIGNS_SLASH, _LINES)
_TEKKEN = _any(_by_case(), _DIGIT, _SIGNS_SLASH, _LINES)
_CASELESS = f"{_LEAD}{_MARKED}{_CONTRACTION}?"
_DEEPSEEK_WORDS = r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?" + _MARKED
_DEEPSEEK = _any(_DEEPSEEK_WORDS, _SYMBOLS + r"[\r\n]*", _LINES)
_BLOOM = r" ?[^(\s|.,!?…。，、।۔،)]+"
_THOUSANDS_GROUPS = rf"\P{{N}}*{_DIGITS_FROM_RIGHT}|\P{{N}}+"
_SPACE_RUNS = [rf"\s{{{length}}}(?!\S)" for length in (512, 256, 128, 64, 32, 16, 8, 4)]
_HALVING_SPACES = _any(*_SPACE_RUNS, r"\s{1,2}(?!\S)|\s")

_CHARACTERS = Pre(_splits(_NEWLINES), byte_level=False, metaspace=True)

# Each key lists the names that behave alike, with spaces between. The first is the one that mergescope suggests.
_PRE_BY_NAMES = {
    "default": Pre(_splits(r"[\p{P}$+<=>^~|]+", _GPT2, _DIGITS, "[0-9]{3}"), clean_spaces=True),
    "falcon": Pre(_splits(r"[\p{P}$+<=>^~|`]+", _GPT2, "[0-9]{3}"), clean_spaces=True),
    "gpt-2 mpt phi-2 olmo jais gigachat a.x-4.0 mellum modern-bert roberta-bpe jina-es jina-de jina-v1-en "
    "jina-v2-es jina-v2-de jina-v2-code": Pre(_splits(_GPT2), clean_spaces=True),
    "exaone4 trillion granite-docling": Pre(_splits(_GPT2)),
    "starcoder refact codeshell exaone minerva-7b": Pre(_splits(_DIGIT, _GPT2), clean_spaces=True),
    "smollm command-r mellum2": Pre(_splits(_DIGIT, _GPT2)),
    "chameleon": Pre(
        _splits("<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", r"[\t\n]| {4}| {2}", _DIGIT, r"[\p{P}!-/:-@\[-`{-~]", _GPT2),
        add_bos=True,
    ),
    "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 jina-v5-nano": Pre(
        _splits(_LLAMA3), whole_chunks="always", add_bos=True, clean_spaces=True
    ),
    "lfm2": Pre(_splits(_LLAMA3), whole_chunks="always", add_bos=True),
    "dbrx": Pre(_splits(_LLAMA3)),
    "smaug-bpe": Pre(_splits(_LLAMA3), clean_spaces=True),
    "chatglm-bpe": Pre(_splits(_LLAMA3), default_bos=None),
    "glm4 glm5": Pre(_splits(_LLAMA3), whole_chunks="always", default_bos=None),
    "minicpm5": Pre(_splits(_THREE_DIGITS, _any(_CONTRACTION, _WORD, _DIGITS, _SIGNS, _LINES)), whole_chunks="always"),
    "jais-2": Pre(
        _splits(_any(_CONTRACTION, _WORD, _THREE_DIGITS, _SIGNS, r"\s*[\r\n]+", _HALVING_SPACES)), clean_spaces=True
    ),
    "k2-horizon": Pre(
        _splits(_any(_CONTRACTION, r"'\u017F", _LEAD + r"[\p{L}\p{M}\u200C\u200D]+", _THREE_DIGITS, _SIGNS, _LINES))
    ),
    "kimi-k2": Pre(
        _splits(_any(f"[{_HAN}]+", rf"{_LEAD}[^\P{{L}}{_HAN}]+{_CONTRACTION}?", _THREE_DIGITS, _SIGNS, _LINES))
    ),
    "qwen2 deepseek-r1-qwen kormo f2llmv2 domyn-edge hunyuan grok-2 solar-open": Pre(_splits(_QWEN2)),
    "stablelm2 megrez": Pre(_splits(_QWEN2), clean_spaces=True),
    "qwen35": Pre(_splits(_any(_CONTRACTION, _LEAD + _MARKED, _DIGIT, r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", _LINES))),
    "laguna": Pre(_splits(_NEWLINES, _QWEN2)),
    "bailingmoe bailingmoe2 llada-moe": Pre(_splits(_any(_CONTRACTION, _WORD, _DIGIT, _SIGNS, r"\s*[\r\n]", _SPACES))),
    "seed-coder": Pre(_splits(_any(_CONTRACTION, _WORD, _DIGIT, _OTHERS, _LINES))),
    "ufakzeka": Pre(_splits(_any(_WORD, _DIGIT, _SIGNS, _LINES))),
    "exaone-moe": Pre(
        _splits(
            _any(_CONTRACTION, _LEAD + r"\p{L}(?:\p{M}| ?\p{L})*", _DIGIT, _OTHERS + r"[\r\n/]?|\s*[\r\n]", _SPACES)
        ),
        clean_spaces=True,
    ),
    "gpt-4o llama4 kanana2 talkie minimax-m2": Pre(_splits(_GPT4O)),
    "inkling2": Pre(_splits(_GPT4O), whole_chunks="always", default_bos=None),
    "granite-embed-multi-97m": Pre(_splits(_GPT4O), whole_chunks="always"),
    "tekken pixtral": Pre(_splits(_TEKKEN), whole_chunks="always", add_bos=True),
    "tekken-num3": Pre(
        _splits(_any(_by_case(), _DIGITS_FROM_RIGHT, r"\p{N}{1,2}", _SIGNS_SLASH, _LINES)),
        whole_chunks="always",
        add_bos=True,
    ),
    "nemotron-3.5-embed": Pre(
        _splits(_TEKKEN),
        (literal("[\u200c", "["), literal("<\u200c", "<")),
        whole_chunks="always",
        add_bos=True,
        clean_spaces=True,
    ),
    "tiny_aya cohere2moe": Pre(_splits(_THOUSANDS_GROUPS, _any(_CASELESS, _THREE_DIGITS, _SIGNS_SLASH, _LINES))),
    "flint": Pre(_splits(_THREE_DIGITS, _HAN_KANA, _any(_CASELESS, _SYMBOLS + r"[\r\n]*", _LINES))),
    "youtu": Pre(
        _splits(
            _any(
                r"[\uAC00-\uD7A3\u3131-\u318E]+|[！…“”‘’—：；，\u3001-\u303F\uFE30-\uFE4F]+|[\u3105-\u312F]+", _HAN_KANA
            ),
            _any(_CASELESS, _DIGIT, _SIGNS_SLASH, _LINES),
        ),
        whole_chunks="always",
    ),
    "deepseek-llm": Pre(
        _splits(r"[\r\n]", rf"\s?[{_CASED}]+", r"\s?[!-/:-~！-／：-～‘-‟、。]+", r"\s+\z", _FAR_SCRIPTS, _DIGITS)
    ),
    "deepseek-coder": Pre(_splits(r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _FAR_SCRIPTS, _DIGIT)),
    "deepseek-v3 hunyuan-dense hy_v4 joyai-llm": Pre(_splits(_THREE_DIGITS, _HAN_KANA, _DEEPSEEK)),
    "spark2_5": Pre(_splits(_THREE_DIGITS, _HAN_KANA, _any(_DEEPSEEK_WORDS, _SYMBOLS, r"[\r\n]", _SPACES), _DIGIT)),
    "afmoe": Pre(_splits(_THOUSANDS_GROUPS, _ASIAN, _DEEPSEEK)),
    "bloom gpt3-finnish": Pre(_splits(_BLOOM), clean_spaces=True),
    "poro-chat": Pre(_splits(_BLOOM)),
    "viking": Pre(_splits(_BLOOM, _DIGIT)),
    "superbpe": Pre(_splits(_DIGITS, "(?=([0-9]{3})+(?![0-9]))")),
    "zonos3": Pre(_splits(_any(_THREE_DIGITS, r" ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)"))),
    "gemma4 granite-embed-multi-311m": _CHARACTERS._replace(whole_chunks="newlines"),
    "sarvam-moe": _CHARACTERS,
    "domyn-small": _CHARACTERS._replace(clean_spaces=True),
    "mmbert": _CHARACTERS._replace(
        split=_splits(r"▁[^\n▁]*|\n+"),
        normalize=(Replace(pattern(r"\A(?=[^\n▁])"), "▁"), Replace(pattern(r"\n(?=[^\n▁])"), "\n▁")),
        whole_chunks="newlines",
        clean_spaces=True,
    ),
    "whitespace": Pre(_splits(r"\S+"), byte_level=False, clean_spaces=True),
    "soprano": Pre(
        _splits(_DIGIT, r"\s+|[\p{L}\p{N}_]+|[^\p{L}\p{N}_\s]+"),
        (Replace(pattern(r"\s+"), " "), Lowercase(UNICODE)),
        byte_level=False,
        clean_spaces=True,
    ),
}

PRE = {name: pre for names, pre in _PRE_BY_NAMES.items() for name in names.split()}
