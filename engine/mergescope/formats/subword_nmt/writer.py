"""Spec -> subword-nmt's codes."""

from mergescope.formats.subword_nmt.reader import END_OF_WORD, VERSION_LINE
from mergescope.formats.writing import Merges, listed_merges
from mergescope.spec import Bpe, Spec


def write(spec: Spec, merges: Merges) -> bytes:
    suffix = spec.model.final_suffix if isinstance(spec.model, Bpe) else b""
    # With no suffix, a space at the end of a piece is the end-of-word symbol.
    mark = suffix or b" "

    def symbol(token_id: int) -> str:
        piece = spec.vocabulary.pieces[token_id]
        ending = END_OF_WORD if piece.endswith(mark) else ""
        return piece.removesuffix(mark).decode(errors="replace") + ending

    pairs = [(symbol(left), symbol(right)) for left, right, _ in listed_merges(spec, merges, "first").tolist()]
    lines = [f"{left} {right}" for left, right in pairs if not {*left, *right} & {" ", "\r", "\n"}]
    # subword-nmt takes a file with no version line for version 0.1, but only this line says so to other programs.
    version = VERSION_LINE if suffix else "#version: 0.1"
    return "".join(f"{line}\n" for line in [version, *lines]).encode()
