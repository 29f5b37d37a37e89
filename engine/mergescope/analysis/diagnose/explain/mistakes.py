"""The usual mistakes of a runtime, each as a change to the right way of encoding a text."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from mergescope.analysis.diagnose.check.splitting import with_pre
from mergescope.analysis.diagnose.diff.settings import described
from mergescope.analysis.diagnose.diff.stages.text_stages import front_of
from mergescope.analysis.diagnose.explain.wrong_cuts import longest_matches, merged_eagerly
from mergescope.analysis.escapes import unescape
from mergescope.analysis.merging import has_affixes
from mergescope.formats.gguf.pre import PRE
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import AddedToken, Bpe, Kind, Lowercase, Prepend, Special, Step, UnicodeForm, Unigram

_COMMON = ("default", "gpt-2", "llama-bpe", "qwen2", "smollm", "gpt-4o")


class Run(NamedTuple):
    """One way to encode the text, without BOS or EOS."""

    tokenizer: Tokenizer
    text: bytes
    parse_special: bool = True
    merge: Callable[[Tokenizer, list[bytes]], list[list[int]]] | None = None

    def ids(self) -> list[int]:
        if self.merge is None:
            return self.tokenizer.encode(self.text, False, self.parse_special).tolist()
        chunks = list(self.tokenizer.trace(self.text, False, self.parse_special, by_word=False).chunks)
        texts = list({chunk.data for chunk in chunks if chunk.added_token is None})
        merged = dict(zip(texts, self.merge(self.tokenizer, texts), strict=True))
        return [i for each in chunks for i in (merged[each.data] if each.added_token is None else [each.added_token])]


class Mistake(NamedTuple):
    code: str
    group: str  # Two of one group are never tried together.
    clause: str  # What the runtime did.
    apply: Callable[[Run], Run]
    rare: bool = False


def mistakes(tokenizer: Tokenizer) -> list[Mistake]:
    """The likelier come first."""
    return [*_special(tokenizer), *_normalizing(tokenizer), *_typing(), *_merging(tokenizer), *_splitting(tokenizer)]


def _setting(change: Callable[[Tokenizer], Tokenizer]) -> Callable[[Run], Run]:
    return lambda run: run._replace(tokenizer=change(run.tokenizer))


def _front(**fields: object) -> Callable[[Run], Run]:
    return _setting(lambda tokenizer: front_of(tokenizer.spec)._replace(**fields).on(tokenizer))  # type: ignore[arg-type]


def _special(tokenizer: Tokenizer) -> Iterator[Mistake]:
    special = tokenizer.spec.special

    def mistake(code: str, clause: str, changed: Special) -> Mistake:
        return Mistake(code, "special", clause, _setting(lambda each: each.replace(special=changed)))

    def stripping(**flags: bool) -> Special:
        return replace(special, tokens=tuple(token._replace(**flags) for token in special.tokens))  # type: ignore[arg-type]

    if special.tokens:
        clause = "read special tokens as ordinary text"
        yield Mistake("special-as-text", "special", clause, lambda run: run._replace(parse_special=False))
        yield mistake("special-as-text", "read all added tokens as ordinary text", Special())
        yield mistake(
            "strip-flags", "kept the whitespace beside a special token", stripping(lstrip=False, rstrip=False)
        )
        yield mistake("strip-flags", "dropped the whitespace after a special token", stripping(rstrip=True))
    parsed, vocabulary = {token.id for token in special.tokens}, tokenizer.spec.vocabulary
    markers = np.flatnonzero(np.isin(vocabulary.kinds, (Kind.CONTROL, Kind.UNKNOWN))).tolist()
    if more := [AddedToken(i, vocabulary.contents[i]) for i in markers if i not in parsed and vocabulary.contents[i]]:
        clause = "matched special tokens, where this file's runtime reads them as text"
        yield mistake("special-parsed", clause, replace(special, tokens=(*special.tokens, *more)))


def _normalizing(tokenizer: Tokenizer) -> Iterator[Mistake]:
    front = front_of(tokenizer.spec)
    dummies: dict[str, Prepend | None] = {"put a space before the text": Prepend(" ")}
    if front.dummy:
        dummies = {
            "left out the dummy space": None,
            "added no space after a special token": replace(front.dummy, first_only=True),
            "added a space after each special token": replace(front.dummy, first_only=False),
            "added no dummy space before a space": replace(front.dummy, unless="present"),
            "added the dummy space before a space too": replace(front.dummy, unless="empty"),
        }
    else:
        dummies["put a space before the start of the text"] = Prepend(" ", first_only=True)
    for clause, dummy in dummies.items():
        if dummy != front.dummy:
            yield Mistake("dummy-space", "dummy", clause, _front(dummy=dummy))
    changes: dict[str, tuple[Step, ...]] = {"skipped the normalizer": ()}
    for step in front.changes[:8]:
        changes[f"skipped the step that {described(step)}"] = tuple(s for s in front.changes if s != step)
    for step in UnicodeForm("NFC", "16.0"), UnicodeForm("NFKC", "16.0"), Lowercase("16.0"):
        changes[f"added a step that {described(step)}"] = (*front.changes, step)
    for clause, steps in changes.items():
        if steps != front.changes:
            yield Mistake("normalizer", "normalizer", clause, _front(changes=steps))
    if front.squeezes:
        yield Mistake("normalizer", "spaces", "kept repeated spaces", _front(squeezes=False))
        yield Mistake("normalizer", "normalizer", "skipped the normalizer", _front(changes=(), squeezes=False))


def _typing() -> Iterator[Mistake]:
    edits: dict[str, Callable[[bytes], bytes]] = {
        "got the text with a newline at its end, as from `echo` or a file": lambda text: text + b"\n",
        "got the text without the whitespace at its end": bytes.rstrip,
        "got the text without the whitespace at its ends": bytes.strip,
        "got the text with Windows line ends": lambda text: text.replace(b"\n", b"\r\n"),
        "got the text without its carriage returns": lambda text: text.replace(b"\r\n", b"\n"),
        "read escapes such as `\\n` in the text": unescape,
        "got `\\n` as two characters in place of a newline": lambda text: text.replace(b"\n", b"\\n"),
    }
    for clause, edit in edits.items():
        yield Mistake("other-text", "text", clause, partial(_edited, edit))


def _edited(edit: Callable[[bytes], bytes], run: Run) -> Run:
    return run._replace(text=edit(run.text))


def _merging(tokenizer: Tokenizer) -> Iterator[Mistake]:
    model, vocabulary = tokenizer.spec.model, tokenizer.spec.vocabulary
    clause = "took the longest matching token at each place"
    longest = Mistake("longest-match", "merge", clause, partial(Run._replace, merge=longest_matches))
    if not isinstance(model, Bpe) or has_affixes(model):
        yield from [longest] * isinstance(model, Unigram)
        return
    looks_up = model.whole_chunks == "always"
    clause = f"{'did not look' if looks_up else 'looked'} each whole chunk up before merging it (`ignore_merges`)"
    other = replace(model, whole_chunks="never" if looks_up else "always")
    yield Mistake("whole-chunks", "merge", clause, _setting(lambda each: each.replace(model=other)))
    for listed_only, look_back in product((True, False), repeat=2):
        merge = partial(merged_eagerly, listed_only=listed_only, look_back=look_back)
        clause = "merged from left to right instead of the best pair first"
        yield Mistake("left-to-right", "merge", clause, partial(Run._replace, merge=merge))
    yield longest
    for sign, clause in (-1, "merged by token id, and not by rank or score"), (1, "merged the worst pair first"):
        scored = replace(vocabulary, scores=sign * np.arange(len(vocabulary), dtype=np.float64))
        change = partial(Tokenizer.replace, vocabulary=scored, model=Bpe(None, model.unit))
        yield Mistake("merge-order", "merge", clause, _setting(change))


def _splitting(tokenizer: Tokenizer) -> Iterator[Mistake]:
    model = tokenizer.spec.model
    if not isinstance(model, Bpe) or model.unit != "byte":
        return
    names: dict[object, str] = {}
    for name in dict.fromkeys((*_COMMON, *PRE)):
        if PRE[name].byte_level and names.setdefault((PRE[name].split, PRE[name].whole_chunks), name) == name:
            clause = (
                f"split the text as `pre` = `{name}` does{', as happens when `pre` is missing' * (name == 'default')}"
            )
            yield Mistake("pre", "split", clause, _setting(partial(with_pre, name=name)), name not in _COMMON)
        if name == _COMMON[-1]:
            yield Mistake("no-split", "split", "did not split the text into chunks", _front(cuts=()))
