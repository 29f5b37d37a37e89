"""Reads a copy back, so that it can be compared with its source."""

from dataclasses import replace

from mergescope import formats
from mergescope.analysis.convert.targets import Files, Target
from mergescope.formats.added_tokens import with_added
from mergescope.formats.files import MemoryFile
from mergescope.formats.merges import merge_rows
from mergescope.formats.minbpe import reader as minbpe_reader
from mergescope.formats.subword_nmt import reader as subword_nmt_reader
from mergescope.formats.tiktoken import writer as tiktoken_writer
from mergescope.kernels.tables.index import Index
from mergescope.spec import AddedToken, Bpe, Spec, Special


def read_back(source: Spec, target: Target, files: Files) -> Spec:
    """The copy as its runtime runs it, given the pattern, tokens or ids that this runtime takes from its caller."""
    copies = [MemoryFile(name, data) for name, data in files.items()]
    if target.name == "subword-nmt":
        return _with_ids_of(source, subword_nmt_reader.read(copies[0], {}))
    if target.name == "minbpe":
        return minbpe_reader.read(copies[0], {})
    if target.name == "tiktoken":
        return _with_special_tokens_of(source, formats.read(copies, pattern=tiktoken_writer.pattern_of(source)))
    return formats.read(copies)


def _with_special_tokens_of(source: Spec, copy: Spec) -> Spec:
    added = tuple(AddedToken(token.id, token.text, token.special) for token in source.special.tokens)
    return replace(copy, vocabulary=with_added(copy.vocabulary, added), special=Special(added))


def _with_ids_of(source: Spec, copy: Spec) -> Spec:
    """Codes hold no ids, so their merges are run over the source's vocabulary."""
    assert isinstance(copy.model, Bpe) and copy.model.merges is not None
    left = copy.vocabulary.pieces.take(copy.model.merges[:, 0])
    right = copy.vocabulary.pieces.take(copy.model.merges[:, 1])
    merges, symbols = merge_rows(Index.of(source.vocabulary.pieces), len(source.vocabulary), left, right)
    model = replace(copy.model, merges=merges, symbols=symbols)
    return replace(copy, vocabulary=source.vocabulary, model=model, fallback=source.fallback, roles=source.roles)
