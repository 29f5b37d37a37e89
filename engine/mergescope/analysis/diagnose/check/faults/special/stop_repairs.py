"""The advice and the edits that change where generation stops."""

from collections.abc import Iterator

from mergescope.analysis.diagnose.check.edits import Edit, SetJson, SetKey
from mergescope.analysis.diagnose.check.stop_ids import configured_ids, stop_file
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.formats.gguf.tokens import ROLE_KEYS
from mergescope.spec import Kind


def adding_advice(subject: Subject, token_id: int) -> str:
    if subject.gguf:
        return f"Make {token_id} the EOS or EOT id."
    return f"Add {token_id} to `eos_token_id` in {stop_file(subject.json)}."


def adding_stop(subject: Subject, token_id: int, reason: str) -> Iterator[Edit]:
    """The edits that make generation stop at one more token."""
    spec = subject.spec
    if not subject.gguf:
        ids = sorted({token_id, *spec.about.stop_ids})
        yield SetJson(stop_file(subject.json), ("eos_token_id",), ids, reason)
    elif spec.wrap.after or subject.template_writes("eos"):
        # EOS is also written into the input, so changing it would change the ids.
        yield from adding_in_a_free_key(subject, token_id, reason)
    else:
        yield SetKey("eos_token_id", token_id, reason)
        old = subject.key("eos_token_id")
        if old in spec.about.stop_ids and spec.vocabulary.kinds[old] == Kind.CONTROL:
            # This may be a base model. EOT is the last choice, since programs also write that one to close a turn.
            reason = "Generation stopped at it before, and still should."
            yield from adding_in_a_free_key(subject, old, reason, ("eom_token_id", "eot_token_id"))


def adding_in_a_free_key(
    subject: Subject, token_id: int, reason: str, keys: tuple[str, ...] = ("eot_token_id", "eom_token_id")
) -> Iterator[Edit]:
    """A GGUF has two keys for stop tokens besides EOS. The first of `keys` that is not in use is set."""
    free_keys = [key for key in keys if subject.key(key) is None]
    yield from (SetKey(key, token_id, reason) for key in free_keys[:1])


def replacing_stops(subject: Subject, wrong: list[int], right: int, reason: str) -> Iterator[Edit]:
    """The edits that make generation stop at `right`, and at none of `wrong`."""
    roles = subject.spec.roles
    if subject.gguf:
        for role in ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"):
            if roles.get(role) in wrong:
                yield SetKey(ROLE_KEYS[role][0], right if role == "eos" else None, reason)
        return
    if roles.get("eos") in wrong and subject.json.tokenizer_config:
        yield from subject.role_edits("eos", right, reason)
    configured = configured_ids(subject.json, "eos")
    if configured and set(configured.ids).intersection(wrong):
        ids = sorted({right, *configured.ids}.difference(wrong))
        yield SetJson(configured.file, ("eos_token_id",), ids if len(ids) > 1 else right, reason)
