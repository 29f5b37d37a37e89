"""Whether a conversation keeps its earlier tokens as it grows. A prompt cache can reuse only those that it keeps."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from mergescope import limits
from mergescope.analysis.chat.sandbox import BrokenTemplateError
from mergescope.analysis.chat.template import ChatTemplate, prompt_ids
from mergescope.analysis.chat.worker.records import ANSWER_ROLES, Request
from mergescope.analysis.inputs import chips_of
from mergescope.display import counted
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.blocks import Block, Table
from mergescope.report.prose import parting, quoted

_MOST_STEPS = 6
_TOKENS_BEFORE = 5
_TOKENS_AFTER = 12


@dataclass(frozen=True)
class PrefixStep:
    """The conversation as it stood after some of its messages, against the same conversation with another turn."""

    messages: int
    tokens: int
    kept: int  # How many of its first tokens the longer conversation also starts with.
    before: list[int]  # The ids around the first that changes. Both lists are empty if none does.
    after: list[int]


@dataclass(frozen=True)
class PrefixStability:
    """`stable` is None if the template refused every longer conversation."""

    stable: bool | None
    steps: list[PrefixStep]

    def blocks(self, tokenizer: Tokenizer) -> Iterator[Block]:
        if self.stable is None:
            yield "A longer conversation could not be rendered, so it is not known whether that keeps these tokens."
            return
        if self.stable:
            yield "A longer conversation keeps all the earlier tokens, so a prompt cache can reuse them."
            return
        step = max(reversed(self.steps), key=lambda step: step.tokens - step.kept)
        yield (
            f"A longer conversation changes earlier tokens. After message {step.messages} there were "
            f"{counted(step.tokens, 'token')}. The next turn keeps the first {step.kept:,}, and a prompt cache loses "
            f"the rest. {_change(tokenizer, step)}"
        )
        changed = range(min(step.kept, _TOKENS_BEFORE), _TOKENS_BEFORE + _TOKENS_AFTER)
        yield Table(
            [
                ("At first", chips_of(tokenizer, step.before, changed)),
                ("A turn later", chips_of(tokenizer, step.after, changed)),
            ]
        )


def _change(tokenizer: Tokenizer, step: PrefixStep) -> str:
    start = min(step.kept, _TOKENS_BEFORE)
    before, after = (tokenizer.decode(ids[start:]) for ids in (step.before, step.after))
    if "<think>" in before + after:
        return "The template drops or changes an answer's `<think>` block once that answer is an earlier one."
    return f"It has {quoted(after, 30)} in place of {quoted(before, 30)}."


def prefix_stability(tokenizer: Tokenizer, template: ChatTemplate, request: Request, now: float) -> PrefixStability:
    """Compares the request with a longer one, and each of its last few answers with the prompt that followed it."""
    pairs = [*_earlier_steps(request), (request, _with_another_turn(template, request))]
    deadline = time.monotonic() + limits.TEMPLATE_SECONDS
    steps: list[PrefixStep] = []
    # The latest steps come first, and the others are left out if a very long conversation takes too much time.
    with suppress(BrokenTemplateError):
        for earlier, later in reversed(pairs):
            if step := _compare(tokenizer, template, earlier, later, now):
                steps.insert(0, step)
            if time.monotonic() > deadline:
                break
    return PrefixStability(all(step.kept == step.tokens for step in steps) if steps else None, steps)


def _earlier_steps(request: Request) -> list[tuple[Request, Request]]:
    messages = request.messages
    answers = [index for index, message in enumerate(messages) if message["role"] in ANSWER_ROLES]
    finished = request._replace(add_generation_prompt=False, continue_final_message=False)
    steps = []
    for index, next_answer in list(zip(answers, [*answers[1:], len(messages)], strict=False))[-_MOST_STEPS:]:
        if next_answer > index + 1:
            prompt = finished._replace(messages=messages[:next_answer], add_generation_prompt=True)
            steps.append((finished._replace(messages=messages[: index + 1]), prompt))
    return steps


def _with_another_turn(template: ChatTemplate, request: Request) -> Request:
    more = [{"role": "assistant", "content": "Yes."}, {"role": "user", "content": "Go on."}]
    if request.messages[-1]["role"] in ANSWER_ROLES:
        more = more[1:]
    messages = [*request.messages, *template.shaped(Request(more)).messages]
    return request._replace(messages=messages, add_generation_prompt=True, continue_final_message=False)


def _compare(
    tokenizer: Tokenizer, template: ChatTemplate, earlier: Request, later: Request, now: float
) -> PrefixStep | None:
    """None if the template refuses either."""
    is_answered = earlier.messages[-1]["role"] in ANSWER_ROLES and not earlier.add_generation_prompt
    [shorter] = template.render([earlier], layout=is_answered, now=now)
    [longer] = template.render([later], now=now)
    if shorter.error or longer.error:
        return None
    # A server's cache ends where the model stopped, and lacks whatever the template writes after that.
    cached = shorter.text[: shorter.answers[-1][1]] if shorter.answers else shorter.text
    before = prompt_ids(tokenizer, cached, closed=False)
    after = prompt_ids(tokenizer, longer.text)
    kept = parting(before, after)[0].start
    window = slice(max(kept - _TOKENS_BEFORE, 0), kept + _TOKENS_AFTER) if kept < len(before) else slice(0)
    return PrefixStep(len(earlier.messages), len(before), kept, before[window], after[window])


def prompt_only_text(template: ChatTemplate) -> str:
    """The end of a generation prompt, such as `<think>`, that the same conversation lacks once it has its answer."""
    question = {"role": "user", "content": "How many"}
    answer = {"role": "assistant", "content": "Forty-two"}
    requests = Request([question], add_generation_prompt=True), Request([question, answer], add_generation_prompt=False)
    with suppress(BrokenTemplateError):
        prompt, answered = template.render([template.shaped(request) for request in requests])
        if not prompt.error and not answered.error:
            return prompt.text[parting(prompt.text, answered.text)[0].start :].strip()
    return ""
