"""Faults in how other programs will load the file, and in how they will decode."""

from collections.abc import Iterator
from dataclasses import replace

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.check.findings import BY_FIX, MOST_LISTED, Finding
from mergescope.analysis.diagnose.search import disagreement, shortest
from mergescope.analysis.inputs import as_text, chips_of, ids_of
from mergescope.formats import spelling
from mergescope.formats.families import GPT2_PATTERN, QWEN_PATTERN
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.stored import (
    JsonObject,
    require_gguf,
    stored_gguf,
    stored_json,
    stored_refusals,
)
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted
from mergescope.spec import Bpe, Kind, LongestMatch, Pattern, Prepend, Split
from mergescope.strings import Strings

# transformers 5 keeps only the vocabulary and merges of tokenizer.json, and builds the rest from the class.
_METASPACE_CLASSES = ("Llama", "CodeLlama", "Gemma")
_BYTE_LEVEL_CLASSES = {"GPT2": GPT2_PATTERN, "Roberta": GPT2_PATTERN, "GPTNeoX": GPT2_PATTERN, "Qwen2": QWEN_PATTERN}
_GENERIC = "Set `tokenizer_class` to `PreTrainedTokenizerFast`, which takes tokenizer.json as it is."
_CONFIG = "tokenizer_config.json"


def refusals(tokenizer: Tokenizer) -> Iterator[Finding]:
    if reasons := [each.message for each in stored_refusals(tokenizer.spec) if each.code == "runtime-refuses"]:
        header = require_gguf(tokenizer.spec).header
        repair = "`mergescope fix` rewrites the header as version 3, with each key once and of the right type."
        if header.byte_order == ">" and header.tensors:
            repair = "The tensors are big-endian too, so convert the file with `gguf-convert-endian FILE little`."
        yield _refused(tokenizer, reasons, repair)


def cannot_run(tokenizer: Tokenizer) -> Iterator[Finding]:
    """A refusal that no other error accounts for."""
    refusal = tokenizer.spec.refusal
    if refusal and refusal.code == "runtime-refuses":
        yield _refused(tokenizer, [refusal.message], "Get the file again from its source.")
    elif refusal:
        title, repair = "mergescope cannot run this tokenizer", "None. Checks that need ids were left out."
        yield Finding("cannot-run", "note", title, refusal.message, repair, {})


def _refused(tokenizer: Tokenizer, reasons: list[str], repair: str) -> Finding:
    title = f"{tokenizer.spec.about.runtime} will not open this file"
    message = f"Loading it ends in an error. {' '.join(reasons[:10])}"
    return Finding("runtime-refuses", "error", title, message, repair, {"reasons": reasons[:MOST_LISTED]})


def loader_class(tokenizer: Tokenizer) -> Iterator[Finding]:
    spec = tokenizer.spec
    config = stored_json(spec).tokenizer_config
    if spec.about.format != "tokenizer.json" or not isinstance(spec.model, Bpe) or "auto_map" in config:
        return
    name = str(config.get("tokenizer_class"))
    family = name.removesuffix("Fast").removesuffix("Tokenizer")
    byte_level = spec.model.unit == "byte"
    if family in (_METASPACE_CLASSES if byte_level else _BYTE_LEVEL_CLASSES):
        ways = ["writes a space as `▁`", "writes a space as `Ġ`, in GPT-2's byte alphabet"]
        yield Finding(
            "loader-class",
            "warning",
            "The tokenizer class contradicts tokenizer.json",
            f"{_CONFIG} names {quoted(name)}. transformers 5 builds the pipeline from the class and not from "
            "tokenizer.json, so spaces vanish or `Ġ` appears, unless your version makes an exception for this model.",
            _GENERIC,
            {"class": name, "class_pipeline": ways[not byte_level], "file_pipeline": ways[byte_level]},
            (("tokenizer.json", ways[byte_level]), (quoted(name), ways[not byte_level])),
        )
    elif not tokenizer.refusal:
        yield from _other_pipeline(tokenizer, config, name, family)
    for end, added in (("bos", spec.wrap.before), ("eos", spec.wrap.after)):
        asked = config.get(key := f"add_{end}_token")
        if isinstance(asked, bool) and asked != bool(added) and config.get(f"{end}_token"):
            yield Finding(
                "loader-class",
                "warning",
                f"The files disagree on adding {end.upper()}",
                f"`{key}` is {str(asked).lower()} in {_CONFIG}, but tokenizer.json "
                f"{'never' if asked else 'always'} adds {end.upper()}. tokenizers and transformers 5 follow "
                "tokenizer.json, and some classes of transformers 4 follow the config, so ids depend on the loader.",
                "Make both say what the model was trained with.",
                {"key": key, "config": asked, "ids": ids_of(tokenizer, "", add_special=True)},
            )


def _other_pipeline(tokenizer: Tokenizer, config: JsonObject, name: str, family: str) -> Iterator[Finding]:
    """Which class AutoTokenizer picks also depends on the model's type, so these are only notes."""
    spec, texts = tokenizer.spec, list(probes.ORDINARY)
    if family in _BYTE_LEVEL_CLASSES:
        kept = tuple(step for step in spec.split if not isinstance(step, Split))
        other = tokenizer.replace(split=(*kept, Split(Pattern(_BYTE_LEVEL_CLASSES[family]))))
        cause, texts = "splits text by its own pattern", probes.short_texts()
    elif family == "Llama" and spec.special.tokens:
        dummy = Prepend(spelling.METASPACE, "present", first_only=not config.get("legacy"))
        normalize, split = (
            tuple(s for s in each if not isinstance(s, Prepend)) for each in (spec.normalize, spec.split)
        )
        added = replace(spec.special, tokens=tuple(token._replace(normalized=False) for token in spec.special.tokens))
        wanted = config.get("add_prefix_space") is not False
        other = tokenizer.replace(special=added, normalize=normalize, split=(*split, *[dummy] * wanted))
        cause = "places the dummy space by `legacy` and `add_prefix_space`"
        texts.append(f"{as_text(spec.special.tokens[-1].text)}a")
    else:
        return
    if (text := shortest([texts], disagreement(tokenizer, other))) is not None:
        ids, other_ids = ids_of(tokenizer, text) or [], ids_of(other, text) or []
        yield Finding(
            "loader-class",
            "note",
            "The tokenizer class gives other ids than tokenizer.json",
            f"{_CONFIG} names {quoted(name)}, which in transformers 5 {cause}. That changes the ids of {quoted(text)}.",
            f"If the model was trained with tokenizer.json: s{_GENERIC[1:]}",
            {"class": name, "text": text, "ids": ids, "class_ids": other_ids},
            (("tokenizer.json", chips_of(tokenizer, ids)), (quoted(name), chips_of(other, other_ids))),
        )


def lossy_decoding(tokenizer: Tokenizer) -> Iterator[Finding]:
    spec, gguf = tokenizer.spec, stored_gguf(tokenizer.spec)
    yield from _garbled_tokens(tokenizer)
    in_config = stored_json(spec).tokenizer_config.get("clean_up_tokenization_spaces") is True
    if not (in_config or spec.decoding.clean_spaces) or isinstance(spec.model, LongestMatch):
        return
    ids = ids_of(tokenizer, "hello !")
    if ids is None or not tokenizer.decode(ids).endswith(" !") or ids == ids_of(tokenizer, "hello!"):
        return
    asked = in_config or (gguf is not None and PREFIX + "clean_spaces" in gguf.header.values)
    who = "transformers 4" if in_config else "llama.cpp's `llama_detokenize`"
    yield Finding(
        "lossy-decode",
        "warning" if asked else "note",
        "Decoding removes spaces before punctuation",
        f"{who} tidies the text that it decodes, {'as the file asks' if asked else 'by default for this `pre`'}: the "
        "right ids of `hello␣!` come back as `hello!`. Decoding token by token, as in streaming, is not affected.",
        f"Set `clean_up_tokenization_spaces` to false in {_CONFIG}."
        if in_config
        else f"Set `{PREFIX}clean_spaces` to false. {BY_FIX * asked}".strip(),
        {"text": "hello !", "ids": ids, "decoded": "hello!"},
    )


def _garbled_tokens(tokenizer: Tokenizer) -> Iterator[Finding]:
    spec = tokenizer.spec
    document = stored_json(spec).tokenizer
    if not isinstance(decoder := document.get("decoder"), dict) or decoder.get("type") != "ByteLevel":
        return
    added = [token for token in spec.special.tokens if spec.vocabulary.kinds[token.id] == Kind.USER_DEFINED]
    decoded = spelling.unspell(Strings.of(token.text for token in added))
    garbled = [(token, back) for token, back in zip(added, decoded, strict=True) if back and back != token.text]
    if garbled:
        token, back = garbled[0]
        yield Finding(
            "lossy-decode",
            "warning",
            "Added tokens are garbled by decoding",
            f"tokenizers reads {listed(quoted(each.text) for each, _ in garbled)} as if spelled in GPT-2's "
            f"byte alphabet, so {quoted(token.text)} encodes to {token.id} and comes back as {quoted(back)}.",
            "Decode these ids by their text, or add the words as merged tokens in their byte-level spelling.",
            {
                "ids": [each.id for each, _ in garbled[:MOST_LISTED]],
                "text": as_text(token.text),
                "decoded": as_text(back),
            },
        )
