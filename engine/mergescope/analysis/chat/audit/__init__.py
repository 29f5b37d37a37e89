"""Audits a dataset of conversations: what a model would see of it, and what it would learn."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial

from mergescope.analysis.chat import sandbox
from mergescope.analysis.chat.audit.checks import AuditSettings, audit_batch
from mergescope.analysis.chat.audit.result import Audit, audit_result
from mergescope.analysis.chat.audit.tally import AuditTally
from mergescope.analysis.chat.batches import BATCH_ROWS
from mergescope.analysis.chat.rows import Conversation, read_conversations
from mergescope.analysis.chat.template import (
    JinjaSource,
    TemplateChoice,
    no_template_error,
    template_for,
    template_source,
)
from mergescope.analysis.inputs import Loadable, opened
from mergescope.corpus import Corpus, Place, Source, spread
from mergescope.errors import MergescopeError
from mergescope.progress import Progress

DEFAULT_CONTEXT = 8192
_BATCH_CHARACTERS = 1 << 18
# What trainers do with a prompt and its completion for a base model, which has no template.
_JOINING = JinjaSource(
    "{% for message in messages %}{% if message.role == 'assistant' %}"
    "{% generation %}{{ message.content }}{{ eos_token }}{% endgeneration %}"
    "{% else %}{{ message.content }}{% endif %}{% endfor %}"
)


def audit(
    source: Loadable,
    corpus: Corpus | Source | Iterable[Source],
    *,
    context: int = DEFAULT_CONTEXT,
    marker: str | None = None,
    template: TemplateChoice = None,
    add_special: bool | None = None,
    max_characters: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Render and encode each row of a dataset as for training, and report its lengths and its faults.

    `corpus` is a `Corpus`, or the paths of one. Its rows are `messages`, ShareGPT, Alpaca, prompt with completion, or
    a finished `text`. `context` is the length at which a trainer would cut a row. `marker` is a text by which a trainer
    finds the answers, such as "### Response:". `template` and `add_special` are as in `chat`. A row that renders to
    more than `max_characters` is refused. With an `executor`, the corpus's files are spread over it.

    Returns an `Audit`, with `conversations`, `tokens`, `trained_tokens`, `lengths` and `findings`.
    """
    tokenizer = opened(source)
    corpus = corpus if isinstance(corpus, Corpus) else Corpus(corpus)
    if context < 1:
        raise MergescopeError("The context must be at least 1 token.")
    if marker == "":
        raise MergescopeError("The response marker is empty. Give its text, or leave it out.")
    if len(corpus.column_names) > 1:
        raise MergescopeError("Name one column: the one that holds each row's list of turns.")
    is_joined = template is None and not tokenizer.spec.about.chat_templates
    if is_joined:
        template = _JOINING
    elif template is not None:  # A file is read once, here, since an executor's workers may not have it.
        template = JinjaSource(template_source(tokenizer, template))
    sandbox.inspect(template_for(tokenizer, template).source)  # An invalid template is no row's fault.
    settings = AuditSettings(tokenizer, template, context, marker, add_special, max_characters, is_joined)
    if executor is None:
        tally = _audit_corpus(settings, corpus, progress)
    else:
        tally = spread(partial(_audit_corpus, settings), corpus, executor, progress)
    if not tally.formats:
        first = corpus.malformed.listed[0]
        raise MergescopeError(f"No row holds a conversation. {first.place}: {first.reason}")
    return audit_result(settings, tally, corpus.malformed)


def _audit_corpus(settings: AuditSettings, corpus: Corpus, progress: Progress | None = None) -> AuditTally:
    """Each thread keeps one of the sandbox's processes busy. Only a few batches are in memory at a time."""
    threads = min((os.cpu_count() or 1) + 1, sandbox.MOST_PROCESSES - 1)  # One process is left for other callers.
    total = AuditTally()
    waiting: deque[Future[AuditTally]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for batch in _batches(corpus):
            if settings.is_joined and any(row.format in ("messages", "ShareGPT") for _, row in batch):
                raise no_template_error(settings.tokenizer)
            waiting.append(pool.submit(audit_batch, settings, batch))
            if len(waiting) > threads:
                total += waiting.popleft().result()
            if progress:
                progress(corpus.position, corpus.size)
        while waiting:
            total += waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
    return total


def _batches(corpus: Corpus) -> Iterator[list[tuple[Place, Conversation]]]:
    column = next(iter(corpus.column_names), None)
    batch: list[tuple[Place, Conversation]] = []
    size = 0
    for place, record in corpus.records():
        try:
            conversations = read_conversations(record, column)
        except MergescopeError as error:
            corpus.malformed.add(place.file, place.line, str(error))
            continue
        if batch and (batch[0][1].format == "text") != (conversations[0].format == "text"):
            yield batch
            batch = []
            size = 0
        for conversation in conversations:
            batch.append((place, conversation))
            for message in conversation.request.messages:
                size += len(str(message.get("content")))
        if len(batch) >= BATCH_ROWS or size > _BATCH_CHARACTERS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
