"""Sound files that some programs, or their older versions, cannot read."""

import re
from collections.abc import Iterator

import numpy as np

from mergescope.analysis.diagnose.check.edits import SetKey
from mergescope.analysis.diagnose.check.faults.files.classes import GENERIC_CLASS
from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.stop_ids import ids_in
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, TOKENIZER_JSON, Subject
from mergescope.formats.files import read_all
from mergescope.formats.folders import SENTENCEPIECE_NAMES
from mergescope.formats.gguf.pre import PRE
from mergescope.formats.stored import StoredJson, is_cased_bert, stored_pre
from mergescope.report.prose import listed, quoted
from mergescope.spec import Bpe, LongestMatch, Lookup

_PAIRS = re.compile(rb'"merges"\s*:\s*\[\s*\[')
_FIRST_IDS = 256  # A vocabulary of subwords has tokens of its own at these ids.
# The names that llama.cpp had when `pre` came in, in the spring of 2024.
_FIRST_PRES = (
    *("default", "llama-bpe", "llama3", "deepseek-llm", "deepseek-coder", "falcon", "mpt", "starcoder", "gpt-2"),
    *("refact", "command-r", "olmo", "dbrx", "qwen2", "stablelm2"),
)
_UNTAGGED = "`data did not match any variant of untagged enum`"


def has_merges_as_pairs(stored: StoredJson) -> bool:
    file = stored.files.get(TOKENIZER_JSON)
    return bool(file and _PAIRS.search(read_all(file)))


def newer_forms(subject: Subject) -> Iterator[Finding]:
    stored = subject.json
    if "chat_template.jinja" in stored.files and not stored.tokenizer_config.get("chat_template"):
        yield _note(
            "The chat template is only in chat_template.jinja",
            f"Programs that read only {TOKENIZER_CONFIG}, such as older versions of TGI and transformers.js, find "
            "no template. Nor does a copy that leaves that file out have one.",
            f"For such a program, put the template into {TOKENIZER_CONFIG} as `chat_template` too.",
        )
    has_segments = stored.config.get("type_vocab_size") == 2 and isinstance(subject.spec.model, LongestMatch)
    is_only_implied = stored.tokenizer_class and not stored.tokenizer_config.get("tokenizer_class")
    if has_segments and stored.tokenizer_config and is_only_implied:
        yield _note(
            f"{TOKENIZER_CONFIG} names no `tokenizer_class`",
            "transformers goes by config.json then. Programs that do not, such as transformers.js, fail or take a "
            "generic class, which returns no `token_type_ids`.",
            f"For such a program, set it to `{stored.tokenizer_class}`.",
        )
    objects = [f"`{key}`" for key in ("bos_token", "eos_token") if isinstance(stored.tokenizer_config.get(key), dict)]
    if objects and stored.tokenizer_config.get("chat_template"):
        yield _note(
            f"{TOKENIZER_CONFIG} has an object as {listed(objects)}",
            "Programs that expect a text there, such as TGI before February 2024, cannot read the file. They then say "
            "that there is no chat template.",
            "For such a program, give the token's text alone.",
        )
    if isinstance(model := stored.tokenizer.get("model"), dict) and "type" not in model:
        yield _note(
            "tokenizer.json does not name its model's `type`",
            "tokenizers guesses it from the other keys. Programs such as transformers.js may guess wrongly, and then "
            "find no id for any token.",
            "Load the file with a recent tokenizers, and save it again.",
        )
    if isinstance(subject.spec.model, Bpe) and has_merges_as_pairs(stored):
        yield _note(
            "The merges are stored as pairs, which older programs cannot read",
            f"tokenizers has saved them so since 0.20, which came with transformers 4.45. Before, it fails with "
            f"{_UNTAGGED}, and converters of that time lose the merges.",
            'Update the program, or write each merge `["a", "b"]` as `"a b"`.',
        )
    metaspaces = [part for part in subject.json.steps("pre_tokenizer") if part.get("type") == "Metaspace"]
    if any("add_prefix_space" not in part for part in metaspaces):
        yield _note(
            "Metaspace has no `add_prefix_space`, which older programs need",
            "tokenizers has saved `prepend_scheme` in its place since 0.19, which came with transformers 4.40. Before, "
            f"it fails with {_UNTAGGED}, and transformers.js 2 puts no `▁` before a word.",
            "Update the program, or add `add_prefix_space`: false if `prepend_scheme` is `never`, and otherwise true.",
        )
    repeated = [text for text, token_id in stored.added_tokens.items() if token_id in range(_FIRST_IDS)]
    if repeated and subject.tokenizer.vocab_size > 4 * _FIRST_IDS:
        yield _note(
            "added_tokens.json repeats tokens of the vocabulary",
            f"It lists {listed(map(quoted, repeated))}. transformers before 4.34, and converters of that time, refuse "
            "ids there that do not follow the vocabulary's last.",
            "For such a program, take those entries out.",
        )


def path_in_config(subject: Subject) -> Iterator[Finding]:
    path = subject.json.tokenizer_config.get("tokenizer_file")
    if isinstance(path, str) and not subject.spec.refusal and re.match(r"/|[A-Za-z]:\\", path):
        yield _note(
            f"{TOKENIZER_CONFIG} holds a path on the computer that saved it",
            f"`tokenizer_file` is {quoted(path)}. Older versions of transformers, such as 4.26, open that in place of "
            "the folder's own file, and fail if it is not there.",
            "Take that key out.",
        )


def integer_scores(subject: Subject) -> Iterator[Finding]:
    scores = subject.key("scores")
    if isinstance(scores, np.ndarray) and scores.dtype.kind == "i":
        yield Finding(
            "reader-support",
            "warning" if subject.key("model") in ("llama", "t5") else "note",
            "The scores are stored as integers",
            "llama.cpp has read those rightly only since August 2026. Build 10456 refuses the file with `invalid gguf "
            "type`. Older ones take the bits for floats, which gives wrong ids where scores decide the merges.",
            "Update llama.cpp, or store the scores as floats.",
            {},
            edits=(SetKey("scores", scores.astype(np.float32), "Every build reads floats."),),
        )


def cased_bert(subject: Subject) -> Iterator[Finding]:
    if is_cased_bert(subject.spec):
        yield Finding(
            "reader-support",
            "note",
            "Older builds of llama.cpp lowercase the text for this model",
            "Only recent builds read `normalizer.lowercase`. Others, such as b9222, give wrong ids for every capital.",
            "Update llama.cpp.",
            {},
        )


def newer_pre(subject: Subject) -> Iterator[Finding]:
    name = stored_pre(subject.spec)
    if name not in PRE or name in _FIRST_PRES or name != subject.key("pre"):
        return
    alike = next((first for first in _FIRST_PRES if PRE[first] == PRE[name]), None)
    repair = f"Update the program, or set `pre` to `{alike}`, which splits alike." if alike else "Update the program."
    if not alike and subject.family and subject.family.pre in _FIRST_PRES:
        repair += f" Most models with this vocabulary have `{subject.family.pre}`, so compare with the original."
    yield _note(
        f"`pre` is `{name}`, which older versions of llama.cpp do not know",
        "Each new name needs a new version. An older one, or a program that bundles it, refuses the file with "
        "`unknown pre-tokenizer type`.",
        repair,
    )


def absent_files(subject: Subject) -> Iterator[Finding]:
    folder = subject.folder
    if not folder or isinstance(subject.spec.model, Lookup):
        return
    if not subject.has_tokenizer_json and subject.architecture != "marian":  # Its two vocabularies do not fit into one.
        yield _note(
            "There is no tokenizer.json",
            f"transformers builds one from {subject.spec.about.files[0]}, but most other programs need the file.",
            "For such a program, write it with `mergescope convert FOLDER -o tokenizer.json`.",
        )
    elif subject.spec.fallback.byte_ids and not any((folder / name).exists() for name in SENTENCEPIECE_NAMES):
        yield _note(
            "There is no tokenizer.model",
            "The vocabulary is SentencePiece's. Slow tokenizers (`use_fast=False`) fail without that file, and "
            "llama.cpp's converter fails or loses the scores.",
            "For such a program, copy it from the base model.",
        )


def stop_ids_in_one_place(subject: Subject) -> Iterator[Finding]:
    stored = subject.json
    only_for_generation = ids_in(stored.generation_config, "eos") and not ids_in(subject.model_config, "eos")
    if only_for_generation and stored.config and subject.continues_text:
        yield _note(
            "config.json has no `eos_token_id`, so programs that read only that file never stop",
            "The stop ids are only in generation_config.json.",
            "Copy `eos_token_id` into config.json too.",
        )
    is_nested = ids_in(subject.model_config, "eos") and not ids_in(stored.config, "eos")
    if is_nested and not stored.generation_config and subject.may_generate:
        yield Finding(
            "reader-support",
            "note",
            "The stop ids are only in a nested part of config.json",
            "There is no generation_config.json, and config.json has `eos_token_id` only for its text model. Programs "
            "that look in the first, or at the top of the second, find no stop token and generate on.",
            "Copy generation_config.json from the original model.",
            {},
        )


def ranks_as_model_file(subject: Subject) -> Iterator[Finding]:
    about = subject.spec.about
    if about.format == "tiktoken" and about.files[0].endswith(".model"):
        yield _note(
            f"{about.files[0]} is a tiktoken rank file, and no SentencePiece model",
            "Programs that expect SentencePiece under that name fail to parse it.",
            "Use a program that reads tiktoken's files, or give it the model's tokenizer.json.",
        )


def needless_type_ids(subject: Subject) -> Iterator[Finding]:
    config = subject.json.tokenizer_config
    names = config.get("model_input_names")
    by_default = names is None and config.get("tokenizer_class") == GENERIC_CLASS
    is_returned = by_default or (isinstance(names, list) and "token_type_ids" in names)
    if is_returned and subject.json.config and subject.continues_text:
        yield _note(
            "The tokenizer returns `token_type_ids`",
            "It does so in transformers 4, and `generate` then fails, since this model does not take them.",
            f'Set `model_input_names` to `["input_ids", "attention_mask"]` in {TOKENIZER_CONFIG}.',
        )


def _note(title: str, message: str, repair: str) -> Finding:
    return Finding("reader-support", "note", title, message, repair, {}, is_common=True)
