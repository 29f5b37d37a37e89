"""Runs each search for faults on one tokenizer, and records which could not be made."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from mergescope.analysis.diagnose.check.edits import SetJson
from mergescope.analysis.diagnose.check.faults.chat import (
    dialect,
    modelfile,
    reasoning,
    requests,
    template,
    tools,
    turns,
)
from mergescope.analysis.diagnose.check.faults.files import (
    classes,
    companions,
    configs,
    container,
    embedding,
    lengths,
    leniency,
    loaders,
    other_programs,
    readers,
    weights,
)
from mergescope.analysis.diagnose.check.faults.special import (
    encoders,
    ends,
    markers,
    roles,
    special_ids,
    stop_lists,
    stopping,
)
from mergescope.analysis.diagnose.check.faults.text import (
    added_words,
    decoding,
    dummy_space,
    lost_text,
    merges,
    pre_tokenizer,
    reach,
    spelling,
    tokens,
)
from mergescope.analysis.diagnose.check.findings import SEVERITIES, CannotExamine, Checkup, Finding, Unexamined
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.inputs import provenance_of
from mergescope.loading import runtimes, with_runtime
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe, Unigram

Search = Callable[[Subject], Iterator[Finding]]
Aspect = Literal["encoding", "decoding"]


class _Topic(NamedTuple):
    name: str  # It is shown after "the".
    applies: Callable[[Subject], object]
    for_errors: tuple[Search, ...]  # The searches that can find an error.
    for_the_rest: tuple[Search, ...] = ()
    aspect: Aspect | None = None  # Its faults change the ids of plain text, or the text of ids.


def _always(subject: Subject) -> bool:
    return True


def _is_gguf(subject: Subject) -> bool:
    return subject.gguf is not None


def _is_rank_file(subject: Subject) -> bool:
    return subject.spec.about.format == "tiktoken"


def _has_plain_files(subject: Subject) -> bool:
    return subject.spec.about.format.startswith(("tokenizer.bin", "vocab."))


def _has_tokenizer_json(subject: Subject) -> bool:
    return subject.has_tokenizer_json


def _has_configs(subject: Subject) -> bool:
    stored = subject.json
    return bool(
        stored.tokenizer_config or stored.config or stored.generation_config or stored.added_tokens or stored.unreadable
    )


def _has_merges_or_scores(subject: Subject) -> bool:
    return isinstance(subject.spec.model, Bpe | Unigram) or subject.spec.about.format == "vocab.json"


def _is_bpe(subject: Subject) -> bool:
    return isinstance(subject.spec.model, Bpe)


def _has_json(subject: Subject) -> bool:
    return subject.has_tokenizer_json or _has_configs(subject)


def _has_two_vocabularies(subject: Subject) -> bool:
    return subject.has_tokenizer_json and bool(companions.older_files(subject))


def _chats_in_ollama(subject: Subject) -> bool:
    return subject.spec.about.runtime == "ollama" and subject.continues_text


def _can_chat(subject: Subject) -> bool:
    return subject.can_chat


# Findings of one severity are listed in this order, so causes come before what may follow from them.
_TOPICS = (
    _Topic(
        "header", _is_gguf, (container.refused_header,), (readers.newer_pre, readers.integer_scores, readers.cased_bert)
    ),
    _Topic("completeness of the download", _is_gguf, (container.incomplete_download,)),
    _Topic(
        "config files",
        _has_json,
        (configs.unreadable_configs, configs.invalid_settings),
        (
            configs.byte_order_marks,
            classes.unusable_class,
            loaders.foreign_path,
            loaders.versioned_files,
        ),
    ),
    _Topic(
        "needs of older programs",
        _has_json,
        (),
        (
            classes.class_of_another_scheme,
            classes.overruled_gpt2_class,
            readers.newer_forms,
            readers.path_in_config,
            readers.absent_files,
            readers.stop_ids_in_one_place,
            readers.needless_type_ids,
        ),
    ),
    _Topic("layout of the files", _has_plain_files, (), (leniency.misread_by_llama2_c, leniency.misread_first_lines)),
    _Topic("file's name", _is_rank_file, (), (readers.ranks_as_model_file,)),
    _Topic("agreement of the vocabulary files", _has_two_vocabularies, (), (companions.second_vocabulary,)),
    _Topic(
        "list of tokens",
        _always,
        (
            spelling.wrong_scheme,
            spelling.wrong_affixes,
            spelling.no_normal_tokens,
            tokens.duplicates,
            container.shared_ids,
        ),
        (
            tokens.gaps,
            spelling.wrong_case,
            spelling.upper_cased_speech,
            added_words.faulty_added_words,
            added_words.quoted_symbols,
        ),
        "encoding",
    ),
    _Topic(
        "special ids",
        _always,
        (special_ids.stale_post_processor, special_ids.out_of_range),
        (
            special_ids.conflicting_ids,
            special_ids.moved_tokens,
            roles.conflicting_roles,
            roles.misplaced_roles,
            roles.wrong_padding,
            roles.wrong_input_roles,
            roles.missing_roles,
            roles.default_roles,
            roles.pad_is_eos,
            encoders.pooled_at_highest_id,
        ),
    ),
    _Topic(
        "embedding's size",
        _always,
        (embedding.embedding_rows, embedding.spare_rows),
        (weights.faulty_embedding, embedding.beyond_the_base_model),
    ),
    _Topic(
        "merges or scores",
        _has_merges_or_scores,
        (merges.missing_merges, merges.invalid_merges, merges.flat_scores, merges.reversed_scores),
        (merges.repeated_merges, merges.unreachable_tokens, merges.appended_scores, merges.random_merges),
        "encoding",
    ),
    _Topic(
        "split pattern",
        _is_bpe,
        (pre_tokenizer.unknown_pre,),
        (
            pre_tokenizer.steps_after_byte_level,
            pre_tokenizer.regex_as_text,
            pre_tokenizer.wrong_split,
            pre_tokenizer.needless_split,
            pre_tokenizer.merges_not_ignored,
        ),
        "encoding",
    ),
    _Topic("chat template", _always, (), (template.broken_template,)),
    _Topic("whole of Ollama's Modelfile", _chats_in_ollama, (), (modelfile.faulty_modelfile,)),
    _Topic(
        "special tokens",
        _always,
        (markers.unparsed_markers, markers.split_markers, markers.missed_after_text),
        (
            markers.foreign_template,
            markers.missing_markers,
            markers.untyped_markers,
            markers.untyped_tags,
            markers.control_symbols,
            encoders.space_before_mask,
        ),
    ),
    _Topic(
        "prompts that the template writes",
        _can_chat,
        (),
        (
            turns.wrong_turns,
            turns.trailing_space,
            tools.failing_tools,
            requests.dropped_images,
            dialect.unportable_jinja,
            reasoning.handled_reasoning,
            requests.unusual_requests,
        ),
    ),
    _Topic(
        "stop tokens",
        _always,
        (stopping.stop_tokens,),
        (
            stopping.unstopped_processor_turns,
            stop_lists.early_stops,
            stop_lists.end_missed_by_some,
            stop_lists.stops_at_line_ends,
            stop_lists.suppressed_stops,
            stop_lists.forced_length,
            stop_lists.unstopped_tool_calls,
            stop_lists.undeclared_message_end,
            stop_lists.undeclared_text_end,
        ),
    ),
    _Topic(
        "tokens added around a text",
        _always,
        (ends.missing_ends,),
        (
            ends.appended_eos,
            ends.double_bos,
            ends.unpooled_end,
            encoders.wrong_pairs,
            encoders.lost_segments,
            encoders.unwanted_segments,
            dummy_space.wrong_dummy_space,
            dummy_space.space_after_markers,
        ),
        "encoding",
    ),
    _Topic(
        "loss of text",
        _always,
        (),
        (
            tokens.byte_coverage,
            tokens.unused_byte_tokens,
            lost_text.missing_unknown_token,
            lost_text.misnamed_unknown_token,
            lost_text.altered_text,
            lost_text.normalized_text,
            lost_text.stripped_whitespace,
            reach.tokens_out_of_reach,
        ),
    ),
    _Topic(
        "length settings",
        _has_json,
        (),
        (lengths.fixed_length, lengths.wrong_limit, lengths.leftover_limit, lengths.wrong_padding_side),
    ),
    _Topic(
        "configs of other programs",
        other_programs.other_configs,
        (),
        (other_programs.other_stop_lists, other_programs.sentence_settings),
    ),
    _Topic("agreement of transformers 4 and 5", _has_configs, (), (loaders.loader_class,)),
    _Topic(
        "decoding",
        _always,
        (),
        (
            decoding.wrong_decoder,
            decoding.cleaned_spaces,
            decoding.garbled_added_tokens,
            decoding.misspelled_tokens,
            decoding.printed_marks,
            decoding.hidden_tokens,
            decoding.hidden_bytes,
            decoding.shown_stop_tokens,
            added_words.after_timestamps,
        ),
        "decoding",
    ),
)
_ALSO_IN_A_MODELFILE = ("chat template", "prompts that the template writes", "stop tokens")
# For some faults, those that follow from them. Their advice would mislead, so they are left out.
_SYMPTOMS = {
    "wrong-scheme": (
        *("flat-scores", "byte-coverage", "unreachable-token", "merges-missing", "lossy-decode", "text-altered"),
        *("merge-invalid", "added-token", "letter-case", "unknown-token", "pre-tokenizer", "tokens-out-of-reach"),
    ),
    **dict.fromkeys(("pre-tokenizer", "added-token", "lossy-decode"), ("tokens-out-of-reach",)),
    **dict.fromkeys(("letter-case", "text-altered"), ("tokens-out-of-reach", "text-normalized")),
    "byte-coverage": ("text-altered", "unknown-token"),
}


def faults_in(tokenizer: Tokenizer, aspect: Aspect) -> list[Finding]:
    """Return the errors and warnings about encoding, or about decoding, without those that many models have."""
    topics = [topic for topic in _TOPICS if topic.aspect == aspect]
    findings = examine(tokenizer, topics=topics).findings
    return [finding for finding in findings if finding.severity != "note" and not finding.is_common]


def examine(tokenizer: Tokenizer, *, errors_only: bool = False, topics: Sequence[_Topic] = _TOPICS) -> Checkup:
    """Return the faults of one tokenizer. With `errors_only`, warnings and notes are not looked for."""
    subject = Subject(_runnable(tokenizer))
    findings: list[Finding] = []
    examined = []
    not_examined = {}
    for topic in topics:
        searches = topic.for_errors if errors_only else topic.for_errors + topic.for_the_rest
        if not searches or not topic.applies(subject):
            continue
        for search in searches:
            try:
                for finding in search(subject):
                    # One by one, since a search may raise after it has found something.
                    findings.append(_for_ollama(subject, finding) if topic.name in _ALSO_IN_A_MODELFILE else finding)
            except CannotExamine as reason:
                not_examined[topic.name] = Unexamined(topic.name, str(reason))
        if topic.name not in not_examined:
            examined.append(topic.name)
    if not any(finding.severity == "error" for finding in findings):
        findings += container.cannot_run(subject)
    if errors_only:
        findings = [finding for finding in findings if finding.severity == "error"]
    findings = [_with_advice(subject, finding) for finding in _without_symptoms(findings)]
    findings.sort(key=lambda finding: (SEVERITIES.index(finding.severity), finding.is_common))
    origin = provenance_of("check", tokenizer)
    stops = stop_lists.sound_stop_tokens(subject, findings) if "stop tokens" in examined else ()
    return Checkup(tokenizer.name, tuple(findings), tuple(examined), tuple(not_examined.values()), origin, stops)


def _for_ollama(subject: Subject, finding: Finding) -> Finding:
    if not _chats_in_ollama(subject) or finding.severity == "note":
        return finding
    aside = "That is in the GGUF. Ollama may go by the template and the stops of its Modelfile instead."
    return replace(finding, message=f"{finding.message} {aside}")


def _runnable(tokenizer: Tokenizer) -> Tokenizer:
    """A model with a tokenizer class of its own, which mergescope cannot run, is checked by its tokenizer.json."""
    refusal = tokenizer.spec.refusal
    if refusal and refusal.code == "tokenizer-class" and "tokenizers" in runtimes(tokenizer):
        return with_runtime(tokenizer, "tokenizers")
    return tokenizer


def _without_symptoms(findings: list[Finding]) -> list[Finding]:
    """Leave out what only follows from another finding, and a note where there is worse of the same kind."""
    worse = {finding.code for finding in findings if finding.severity != "note" and not finding.is_common}
    symptoms = {symptom for code in worse for symptom in _SYMPTOMS.get(code, ())}
    symptoms.update(symptom for finding in findings for symptom in finding.symptoms)
    kept = [finding for finding in findings if finding.code not in symptoms]
    return [finding for finding in kept if finding.severity != "note" or finding.code not in worse]


def _with_advice(subject: Subject, finding: Finding) -> Finding:
    """A finding points to `fix` exactly when `fix` can make its edits."""
    unreadable = subject.json.unreadable
    is_possible = not any(isinstance(edit, SetJson) and edit.file in unreadable for edit in finding.edits)
    if finding.edits and finding.severity != "note" and is_possible and why_not_repairable(subject.tokenizer) is None:
        advice = "" if "`mergescope fix`" in finding.repair else " `mergescope fix` does this."
        return replace(finding, repair=finding.repair + advice)
    return replace(finding, edits=())


def why_not_repairable(tokenizer: Tokenizer) -> str | None:
    """Return why `fix` cannot write a copy of a tokenizer's files, as the rest of a sentence that names it."""
    subject = Subject(tokenizer)
    if not subject.gguf:
        if _has_json(subject):
            return None
        return (
            "holds a vocabulary and no settings, so there is nothing in it to repair. If it is damaged, get it again "
            "from the original model, or write it anew with `mergescope convert`."
        )
    header = subject.gguf.header
    if container.has_big_endian_tensors(header):
        return "is big-endian, and so are its tensors. Convert it with `gguf-convert-endian FILE little`."
    if header.file_size < container.least_file_size(header):
        return "is cut off before the end of its tensors, so a copy would be too. Download it again."
    return None
