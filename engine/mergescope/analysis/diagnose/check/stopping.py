"""Whether generation stops where the chat template ends a turn."""

from collections.abc import Iterator

from mergescope.analysis.diagnose.check.findings import BY_FIX, Finding
from mergescope.analysis.inputs import as_text, name_of
from mergescope.formats.gguf.tokens import END_TEXTS
from mergescope.formats.stored import (
    stored_gguf,
)
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed
from mergescope.spec import Kind

ANSWER, NEXT_QUESTION = "Forty-two", "Why"


def stop_token(tokenizer: Tokenizer, ended: str, continued: str, markers: dict[str, int]) -> Iterator[Finding]:
    """`ended` is a conversation whose last message is ANSWER. In `continued`, NEXT_QUESTION follows that."""
    spec = tokenizer.spec
    tokens = {as_text(token.text): token.id for token in spec.special.tokens if token.text.strip()} | markers
    closing = _tokens_after_answer(ended, tokens)
    between = _tokens_after_answer(continued.rpartition(NEXT_QUESTION)[0], tokens)
    declared = list(dict.fromkeys([*spec.about.stop_ids, *([spec.roles["eos"]] if "eos" in spec.roles else [])]))
    if not (run := closing or between) or {*closing, *between} & {*declared}:
        return
    gguf = stored_gguf(spec)
    in_gguf = gguf is not None
    rescued = [
        token_id
        for token_id in run
        if (gguf and token_id in gguf.end_of_generation)
        or (not in_gguf and tokenizer.id_to_token(token_id) in END_TEXTS.split())
    ]
    terminator = next(iter(rescued or [i for i in run if spec.vocabulary.kinds[i] == Kind.CONTROL] or run))
    outcome = (
        "llama.cpp knows that name and stops anyway. Runtimes that go by the declared ids run on past the answer."
        if rescued
        else "Generation does not stop at the end of the answer."
    )
    yield Finding(
        "stop-token",
        # A template that closes no turn shows only what opens the next, and the model may stop in some other way.
        "warning" if rescued or not closing else "error",
        "The token that ends a turn is not a stop token",
        f"The template follows the assistant's answer with {name_of(tokenizer, terminator)}, but the file declares "
        f"{listed(name_of(tokenizer, i) for i in declared) if declared else 'no stop token'}. {outcome}",
        f"Make {terminator} the EOS or EOT id. {BY_FIX}"
        if in_gguf
        else f"Add {terminator} to `eos_token_id` in generation_config.json.",
        {"terminator": terminator, "stop_ids": declared, "rescued_by_llama_cpp": bool(rescued)},
    )


def _tokens_after_answer(text: str, tokens: dict[str, int]) -> list[int]:
    """The special tokens that follow the answer with nothing between them. A model could stop at any."""
    _, found, rest = text.rpartition(ANSWER)
    rest, run = rest.lstrip()[:1000] if found else "", []
    while token := max(filter(rest.startswith, tokens), key=len, default=None):
        run.append(tokens[token])
        rest = rest[len(token) :]
    return run
