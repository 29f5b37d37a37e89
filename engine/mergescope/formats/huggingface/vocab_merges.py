"""GPT-2's vocab.json with its merges.txt."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mergescope import limits
from mergescope.formats import spelling
from mergescope.formats.families import GPT2_PATTERN, QWEN_PATTERN, family_of
from mergescope.formats.files import File, check_limit, damaged, read_text
from mergescope.formats.huggingface.classes import BERT, ROBERTA, Habits, assemble_as, named_family
from mergescope.formats.huggingface.parts.models import Tokens, tokens_of
from mergescope.formats.huggingface.parts.refusals import Remarks
from mergescope.formats.huggingface.parts.tables import PAIRS, Table, read_ids
from mergescope.formats.huggingface.side_configs import SideConfigs
from mergescope.formats.json_nodes import Node
from mergescope.spec import Spec, Vocabulary
from mergescope.strings import Strings

_UNMERGED = 2000  # Room for the bytes and for special tokens, which no merge makes.
_END = "<|endoftext|>"
_GPT2 = Habits({"bos": _END, "eos": _END, "unk": _END})
_START = "<|startoftranscript|> <|notimestamps|>"
_HABITS = {
    **dict.fromkeys(("gpt2", "codegen"), _GPT2),
    **dict.fromkeys(("roberta", "bart", "longformer", "led", "mvp", "luke", "trocr"), ROBERTA),
    "qwen2": Habits({"eos": _END, "unk": _END, "pad": _END}),
    "deberta": BERT._replace(roles={**BERT.roles, "bos": "[CLS]", "eos": "[SEP]"}, mask_strips_left=True),
    "whisper": _GPT2._replace(single=f"{_START} A eos", pair=f"{_START} A / B eos"),
    "clip": Habits({**_GPT2.roles, "bos": "<|startoftext|>", "pad": _END}, "bos A eos", "bos A eos eos B eos"),
}
_CLIP_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"


def read(file: File, beside: Mapping[str, File]) -> Spec:
    configs, remarks = SideConfigs(beside, decide_ids=True), Remarks()
    merges_file = beside["merges.txt"]
    merges = _read_merges(merges_file)
    model = {"type": "BPE", "vocab": read_ids(file), "merges": merges}
    tokens = tokens_of(Node(file, model), remarks)
    if not merges_file.size:
        remarks.refusals.append(f"comes with an empty {merges_file.name}. Download or copy that again")
    elif (count := len(merges.texts) // 2) < 0.9 * tokens.size - _UNMERGED:
        remarks.notes.append(
            f"{merges_file.name} has only {count:,} merges for {tokens.size:,} tokens. Is it cut short?"
        )
    family, pattern = named_family(configs, _HABITS, remarks), None
    if family is None:
        family, pattern = _likely_rules(tokens, remarks)
    parts = _pipeline(family, pattern, configs["add_prefix_space"].get(bool, False))
    if family == "clip":
        model |= {"end_of_word_suffix": "</w>", "unk_token": _END}
    spec = assemble_as(_HABITS[family], file, parts | {"model": model}, tokens, configs, "vocab.json", remarks)
    main, *others = spec.about.files
    return replace(spec, about=replace(spec.about, files=(main, merges_file.name, *others)))


def _read_merges(file: File) -> Table:
    """Tokens hold no whitespace, so any of it separates them, and empty lines count for nothing."""
    data = re.sub(rb"(?m)^#version.*", b"", read_text(file).encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    array = np.frombuffer(data, np.uint8)
    breaks = array == ord("\n")
    edges = np.flatnonzero(np.diff(breaks | (array == ord(" ")) | (array == ord("\t")), prepend=True, append=True))
    check_limit(file, "merges", len(edges) // 4, limits.MAX_MERGES)
    starts, ends = edges[::2].copy(), edges[1::2].copy()
    counts = np.diff(np.searchsorted(starts, np.flatnonzero(breaks)), prepend=0, append=len(starts))
    if len(bad := np.flatnonzero((counts != 0) & (counts != 2))):
        raise damaged(file, f"line {bad[0] + 1:,} is not two tokens with a space between")
    return Table(PAIRS, Strings(array, starts, ends))


def _likely_rules(tokens: Tokens, remarks: Remarks) -> tuple[str, str | None]:
    """Without a config, the vocabulary is all that there is to go by. A well-known one brings its pattern."""
    ids = [tokens.ids.get(text.encode()) for text in ("<s>", "<pad>", "</s>", "<|startoftext|>", "!</w>", "Ġ")]
    if ids[-1] is None:
        remarks.refusals.append("is not byte-level, and does not say how text is split. Open its tokenizer.json")
        return "gpt2", None
    contents = spelling.unspell(tokens.spellings)
    known = family_of(Vocabulary(contents, contents, contents, np.ones(len(contents), np.uint8)))
    if known and known.pattern != QWEN_PATTERN:
        return "gpt2", None if known.pattern == GPT2_PATTERN else known.pattern
    family = "qwen2" if known else "roberta" if ids[:3] == [0, 1, 2] else "gpt2" if None in ids[3:] else "clip"
    remarks.notes.append(
        f"These files do not say how text is split, and no config does. The rules of {family} are used."
    )
    return family, None


def _pipeline(family: str, pattern: str | None, add_prefix_space: bool) -> dict[str, Any]:
    byte_level = {"type": "ByteLevel", "add_prefix_space": add_prefix_space}
    normalizers: list[dict[str, Any]] = []
    splitters = [byte_level]
    if family == "qwen2":
        normalizers, pattern = [{"type": "NFC"}], QWEN_PATTERN
    if pattern:
        splitters = [{"type": "Split", "pattern": {"Regex": pattern}}, byte_level | {"use_regex": False}]
    elif family == "clip":
        spaces = {"type": "Replace", "pattern": {"Regex": r"\s+"}, "content": " "}
        normalizers = [{"type": "NFC"}, spaces, {"type": "Lowercase"}]
        words = {"type": "Split", "pattern": {"Regex": _CLIP_PATTERN}, "behavior": "Removed", "invert": True}
        splitters = [words, byte_level | {"add_prefix_space": False}]
    return {
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters},
        "decoder": {"type": "ByteLevel"},
    }
