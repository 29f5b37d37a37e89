"""How two folders differ in ways that change nothing here, but that may matter to another program."""

import filecmp
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from mergescope.analysis.diagnose.check.faults.files.companions import older_files, second_vocabulary
from mergescope.analysis.diagnose.check.faults.files.configs import byte_order_marks
from mergescope.analysis.diagnose.check.faults.files.leniency import misread_first_lines
from mergescope.analysis.diagnose.check.faults.files.readers import has_merges_as_pairs
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.formats.stored import StoredJson, stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted


def file_differences(a: Tokenizer, b: Tokenizer) -> Iterator[str]:
    """Clauses such as "only A has `generation_config.json`"."""
    first = stored_json(a.spec)
    second = stored_json(b.spec)
    yield from _byte_order_marks(a, b)
    if first.tokenizer and second.tokenizer:
        with_pairs = [name for name, stored in (("A", first), ("B", second)) if has_merges_as_pairs(stored)]
        if len(with_pairs) == 1:
            yield f"only {with_pairs[0]} stores its merges as pairs, which tokenizers before 0.20 cannot read"
    if not first.tokenizer_config or not second.tokenizer_config:
        return
    for name, own, other in ("A", first, second), ("B", second, first):
        if only_here := sorted(_file_names(own) - _file_names(other)):
            yield f"only {name} has {listed(map(quoted, only_here))}"
    yield from _other_older_files(a, b)
    for key in ("add_bos_token", "add_eos_token"):
        is_on = [each.tokenizer_config.get(key) is True for each in (first, second)]
        adds_nothing = not (a.spec.wrap.before if key == "add_bos_token" else a.spec.wrap.after)
        if is_on[0] != is_on[1] and adds_nothing:
            yield f"`{key}` is true only in {'A' if is_on[0] else 'B'}, and slow tokenizers and converters follow that"
    classes = [quoted(str(each.tokenizer_config.get("tokenizer_class"))) for each in (first, second)]
    if classes[0] != classes[1]:
        yield f"`tokenizer_class` is {classes[0]} in A and {classes[1]} in B"


def _byte_order_marks(a: Tokenizer, b: Tokenizer) -> Iterator[str]:
    for side, subject in ("A", Subject(a)), ("B", Subject(b)):
        for finding in chain(byte_order_marks(subject), misread_first_lines(subject)):
            if finding.severity != "note":
                yield f"{side}'s {finding.title}, which transformers refuses or misreads"


def _other_older_files(a: Tokenizer, b: Tokenizer) -> Iterator[str]:
    """Slow tokenizers read a file such as vocab.txt in place of tokenizer.json."""
    subjects = {"A": Subject(a), "B": Subject(b)}
    if not all(subject.has_tokenizer_json for subject in subjects.values()):
        return
    in_a, in_b = map(older_files, subjects.values())
    with suppress(OSError):  # A file that cannot be read is named below.
        if all(filecmp.cmp(file.path, in_b[name].path) for name, file in in_a.items() if name in in_b):
            return
    for side, subject in subjects.items():
        if conflict := next(second_vocabulary(subject), None):
            yield f"{side}'s {quoted(conflict.evidence['file'])} does not fit its tokenizer.json, as `check` explains"


def _file_names(stored: StoredJson) -> set[str]:
    configs = {"config.json": stored.config, "generation_config.json": stored.generation_config}
    return {*stored.files, *(name for name, settings in configs.items() if settings)}
