"""Slips in a vocabulary's own files that mergescope reads past, and the programs that use those files do not."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from mergescope.analysis.diagnose.check.faults.files.configs import byte_order_mark
from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.formats.files import LocalFile
from mergescope.formats.stored import stored_misfits

_WITH_A_MARK = {
    "vocab.txt": "transformers takes it for part of the first token, which then gets a new id.",
    "merges.txt": "tokenizers takes it for part of a merge, and refuses the file.",
}


def misread_by_llama2_c(subject: Subject) -> Iterator[Finding]:
    if misfits := stored_misfits(subject.spec):
        yield Finding(
            "invalid-setting",
            "warning",
            "llama2.c itself would misread this file",
            f"{' '.join(misfits)} So that program gives other ids, or crashes.",
            "Unless the file is for another program, write it anew with `mergescope convert ORIGINAL`.",
            {"reasons": list(misfits)},
        )


def misread_first_lines(subject: Subject) -> Iterator[Finding]:
    about = subject.spec.about
    for name, outcome in _WITH_A_MARK.items():
        path = Path(about.path).with_name(name) if about.path and name in about.files else None
        if path is None or not path.is_file():
            continue
        start = LocalFile(path).read(0, len("#version"))
        if start.startswith(codecs.BOM_UTF8):
            yield byte_order_mark(name, outcome)
        elif name == "merges.txt" and about.format.startswith("vocab.json") and start != b"#version":
            yield Finding(
                "reader-support",
                "note",
                "merges.txt has no `#version` line",
                "GPT-2's class in transformers 4 skips the first line whatever it holds, and so loses the first merge.",
                "Put the line `#version: 0.2` first.",
                {"file": name},
            )
