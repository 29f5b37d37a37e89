"""tiktoken's rank files: on each line, a token in base64 and its rank."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats.families import Family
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
    """Return the spec of a rank file. `beside` holds the other files of its folder, by name.

    The file has no split pattern, so the spec carries a refusal unless the ranks are of a known family.
    """
    tokens = _tokens(file)
    family = variants.family_of_file(tokens)
    about = About(title_of(file), "tiktoken", "tiktoken", SCHEME, (file.name,), path_of(file), _notes(file, family))
    configs = SideConfigs(beside, decide_ids=True)
    added = _added_tokens(file, configs, family)
    spec = rank_bpe(about, tokens, family.pattern if family else None, added)
    spec = configs.applied(replace(spec, about=replace(about, stop_ids=stop_ids(spec))))
    if family:
        return spec
    count = np.count_nonzero(tokens.lengths)
    reason = f"A rank file holds no split pattern, and these {count:,} ranks are not of a known family."
    return replace(spec, refusal=Refusal(f"{file.name} cannot be run. {reason} {ASK_FOR_SPLIT}", "needs-split"))


def _notes(file: File, family: Family | None) -> tuple[str, ...]:
    notes = []
    if file.name.lower().endswith(".model"):
        notes.append(f"{file.name} is a tiktoken rank file, not a SentencePiece model.")
    if family:
        notes.append(f"These are the ranks of {family.name}, so its split pattern and special tokens were supplied.")
    if family is variants.WHISPER:
        notes.append(variants.WHISPER_NOTE)
    return tuple(notes)


def _added_tokens(file: File, configs: SideConfigs, family: Family | None) -> list[AddedToken]:
    """Return the tokens that the configs list, and the family's own where neither their id nor their text is taken."""
    listed = configs.added_tokens(Index.of(NO_STRINGS))
    taken_ids = {token.id for token in listed}
    taken_texts = {token.text for token in listed}
    special = variants.special_tokens(family, file.name) if family else {}
    of_family = [AddedToken(token_id, text.encode()) for text, token_id in special.items()]
    return sorted(
        listed + [token for token in of_family if token.id not in taken_ids and token.text not in taken_texts]
    )


def _tokens(file: File) -> Strings:
    """The tokens in order of rank, with an empty string for a rank that is skipped."""
    text = read_utf8(file)
    data = np.frombuffer(text, np.uint8)
    lines = text.count(b"\n") + text.count(b"\r") + 1
    check_limit(file, "line ends", lines, 4 * limits.MAX_TOKENS)
    starts = np.empty(lines, np.int64)
    ends = np.empty(lines, np.int64)
    ranks = np.empty(lines, np.int64)
    count = scan_ranks(data, starts, ends, ranks)
    if count < 0:  # The kernel reports a bad line as -1 minus the place where it starts.
        raise _bad_line(file, text, -1 - count)
    encoded = Strings(data, starts[:count], ends[:count])
    ranks = ranks[:count]
    tokens = from_base64(encoded)
    # Whisper's file spells an empty token as `=`.
    bad = (tokens.lengths == 0) & (data[encoded.starts] != ord("="))
    if bad.any():
        raise _bad_line(file, text, int(encoded.starts[np.argmax(bad)]))
    check_limit(file, "ranks", int(ranks.max(initial=-1)) + 1, limits.MAX_TOKENS)
    uses = np.bincount(ranks)
    if (uses > 1).any():
        # A file that is cut inside its last number repeats an earlier rank: 50255 becomes 502.
        if uses[ranks[-1]] > 1 and text[-1:].isdigit():
            raise truncated(file, "its last rank")
        raise damaged(file, f"two tokens have the rank {np.argmax(uses > 1)}")
    starts_by_rank = np.zeros(len(uses), np.int64)
    ends_by_rank = np.zeros(len(uses), np.int64)
    starts_by_rank[ranks] = tokens.starts
    ends_by_rank[ranks] = tokens.ends
    return Strings(tokens.data, starts_by_rank, ends_by_rank)


def _bad_line(file: File, text: bytes, start: int) -> MergescopeError:
    """Return the error for the line at `start`. A bad last line with no line end means that the file was cut short."""
    if start and b"\n" not in text[start:]:
        return truncated(file, "a line")
    number = text.count(b"\n", 0, start) + 1
    return MergescopeError(f"{file.name}: line {number:,} is not a token in base64 and its rank. Mend or remove it.")
