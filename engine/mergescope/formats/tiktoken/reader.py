"""tiktoken's rank files: on each line, a token in base64 and its rank."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats.files import File, check_limit, damaged, path_of, read_utf8, title_of, truncated
from mergescope.formats.huggingface.side_configs import SideConfigs
from mergescope.formats.overrides import ASK_FOR_SPLIT
from mergescope.formats.spelling import from_base64
from mergescope.formats.tiktoken import variants
from mergescope.formats.tiktoken.ranks import SCHEME, rank_bpe, stop_ids
from mergescope.kernels.parsing.records import scan_ranks
from mergescope.kernels.tables.index import Index
from mergescope.spec import About, AddedToken, Refusal, Spec
from mergescope.strings import NO_STRINGS, Strings


def read(file: File, beside: Mapping[str, File]) -> Spec:
    tokens = _tokens(file)
    family = variants.family_of_file(tokens)
    notes = []
    if file.name.lower().endswith(".model"):
        notes.append(f"{file.name} is a tiktoken rank file, not a SentencePiece model.")
    if family:
        notes.append(f"These are the ranks of {family.name}, so its split pattern and special tokens were supplied.")
    if family is variants.WHISPER:
        notes.append(variants.WHISPER_NOTE)
    about = About(title_of(file), "tiktoken", "tiktoken", SCHEME, (file.name,), path_of(file), tuple(notes))

    configs = SideConfigs(beside, decide_ids=True)
    listed = configs.added_tokens(Index.of(NO_STRINGS))
    taken = {value for token in listed for value in (token.id, token.text)}
    special = variants.special_tokens(family, file.name) if family else {}
    known = [AddedToken(token_id, text.encode()) for text, token_id in special.items()]
    added = sorted(listed + [token for token in known if token.id not in taken and token.text not in taken])
    spec = rank_bpe(about, tokens, family.pattern if family else None, added)
    spec = configs.applied(replace(spec, about=replace(about, stop_ids=stop_ids(spec))))
    if family:
        return spec
    reason = f"A rank file holds no split pattern, and these {len(tokens):,} ranks are not of a known family."
    return replace(spec, refusal=Refusal(f"{file.name} cannot be run. {reason} {ASK_FOR_SPLIT}", "needs-split"))


def _tokens(file: File) -> Strings:
    """The tokens in order of rank, with an empty string for a rank that is skipped."""
    text = read_utf8(file)
    data = np.frombuffer(text, np.uint8)
    lines = text.count(b"\n") + text.count(b"\r") + 1
    check_limit(file, "line ends", lines, 4 * limits.MAX_TOKENS)
    starts, ends, ranks = np.empty((3, lines), np.int64)
    count = scan_ranks(data, starts, ends, ranks)
    if count < 0:
        raise _bad_line(file, text, -1 - count)
    words, ranks = Strings(data, starts[:count], ends[:count]), ranks[:count]
    tokens = from_base64(words)
    # Whisper's file spells an empty token as `=`.
    bad = (tokens.lengths == 0) & (data[words.starts] != ord("="))
    if bad.any():
        raise _bad_line(file, text, int(words.starts[np.argmax(bad)]))
    check_limit(file, "ranks", int(ranks.max(initial=-1)) + 1, limits.MAX_TOKENS)
    uses = np.bincount(ranks)
    if (uses > 1).any():
        if uses[ranks[-1]] > 1 and text[-1:].isdigit():
            raise truncated(file, "its last rank")
        raise damaged(file, f"two tokens have the rank {np.argmax(uses > 1)}")
    bounds = np.zeros((2, len(uses)), np.int64)
    bounds[:, ranks] = tokens.starts, tokens.ends
    return Strings(tokens.data, bounds[0], bounds[1])


def _bad_line(file: File, text: bytes, start: int) -> MergescopeError:
    if start and b"\n" not in text[start:]:
        return truncated(file, "a line")
    number = text.count(b"\n", 0, start) + 1
    return MergescopeError(f"{file.name}: line {number:,} is not a token in base64 and its rank. Mend or remove it.")
