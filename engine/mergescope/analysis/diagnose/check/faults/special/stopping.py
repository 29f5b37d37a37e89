"""Whether generation stops where a text or a turn ends, and nowhere else, in each program that runs the model."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from mergescope.analysis.diagnose.check.faults.special.stop_lists import line_stops
from mergescope.analysis.diagnose.check.faults.special.stop_repairs import (
    adding_advice,
    adding_stop,
    replacing_stops,
)
from mergescope.analysis.diagnose.check.faults.special.turn_end import LONGEST_ENDING, TurnEnd, special_ids_in, turn_end
from mergescope.analysis.diagnose.check.findings import CannotExamine, Finding
from mergescope.analysis.diagnose.check.stop_ids import (
    GENERATION_CONFIG,
    StoppingProgram,
    class_stops,
    configured_ids,
    configures_stops,
    known_to_llama_cpp,
    stop_file,
    stop_ids,
)
from mergescope.analysis.diagnose.check.subject import PROCESSOR_TEMPLATE, Subject
from mergescope.analysis.diagnose.conversation import (
    ANSWER,
    QUESTION,
    text_between,
)
from mergescope.analysis.inputs import name_of
from mergescope.analysis.vocabulary import PLACEHOLDER
from mergescope.formats.stored import writes_audio
from mergescope.report.prose import listed, quoted

# Tokens that can never end a text, each with the token that does so in vocabularies that have both.
_RIGHT_END_FOR = {
    "<s>": "</s>",
    "<unk>": "</s>",
    "<pad>": "</s>",
    "<bos>": "<eos>",
    "<|begin_of_text|>": "<|end_of_text|>",
    "<|startoftext|>": "<|endoftext|>",
    "<｜begin▁of▁sentence｜>": "<｜end▁of▁sentence｜>",
    "<|im_start|>": "<|im_end|>",
    "<start_of_turn>": "<end_of_turn>",
    "<|start_header_id|>": "<|eot_id|>",
}
_PROGRAM_NAMES = {"declared": "Programs that go by the declared ids"}


def stop_tokens(subject: Subject) -> Iterator[Finding]:
    """At most one finding, since the first fault usually brings the later ones with it."""
    if writes_audio(subject.json.config):
        raise CannotExamine("the model writes audio codes, and stops at one of those")
    if not subject.may_generate:
        return
    end = turn_end(subject)
    finding = _wrong_default(subject, end)
    finding = finding or _stops_at_text(subject, end) or _eos_is_no_end(subject) or _eos_is_placeholder(subject)
    if finding is None:
        finding = _turn_never_ends(subject, end) if end else _eos_not_configured(subject)
    if finding:
        yield finding
    elif not any(stop_ids(subject.tokenizer).values()):
        raise CannotExamine("the files declare none")
    elif subject.template and not end:
        raise CannotExamine("the chat template does not show how an answer ends")
    elif subject.json.config and not configures_stops(subject.json) and class_stops(subject.json) is None:
        raise CannotExamine("config.json has no `eos_token_id`, and the default of the model's class is not known")


def unstopped_processor_turns(subject: Subject) -> Iterator[Finding]:
    """A model that sees gets its prompts from the processor's template, which may end a turn with another token."""
    source = subject.processor_template
    if not source or source == subject.template or not subject.may_generate:
        return
    processor = subject.with_template(source)
    end = turn_end(processor)
    own_end = turn_end(subject)
    if end is None or (own_end and own_end.terminator == end.terminator):
        return
    if (finding := _turn_never_ends(processor, end)) and finding.severity != "note":
        message = f"A processor uses the template in {PROCESSOR_TEMPLATE}. {finding.message}"
        yield replace(finding, severity="warning", message=message)


def _programs(subject: Subject) -> dict[StoppingProgram, frozenset[int]]:
    programs = stop_ids(subject.tokenizer) or {"declared": frozenset()}
    if "declared" in programs and "eos" in subject.spec.roles:  # A GGUF without the key has a default EOS.
        programs["declared"] |= {subject.spec.roles["eos"]}
    return programs


def _all_stop_ids(subject: Subject) -> list[int]:
    ids = frozenset().union(*_programs(subject).values())
    return sorted(token_id for token_id in ids if token_id < subject.tokenizer.vocab_size)


def _wrong_default(subject: Subject, end: TurnEnd | None) -> Finding | None:
    """No config gives a stop id, and the one that the model's class has by default does not fit this vocabulary."""
    default = class_stops(subject.json)
    right = end.terminator if end else subject.spec.roles.get("eos")
    if default is None or right is None or {right, *(end.ids if end else ())}.intersection(default):
        return None
    if subject.is_ordinary_text(right) or subject.tokenizer.id_to_token(right) in _RIGHT_END_FOR:
        return None  # The tokenizer's own EOS is wrong, and must be repaired first.
    return Finding(
        "stop-token",
        "warning",
        "No config says where generation stops",
        f"config.json has no `eos_token_id`, and there is no {GENERATION_CONFIG}. So transformers takes the default "
        f"of {quoted(subject.architecture)} models, which is {_names(subject, default)}, and runs on past "
        f"{name_of(subject.tokenizer, right)}. It never reads the tokenizer's `eos_token`.",
        adding_advice(subject, right),
        {"terminator": right, "stop_ids": sorted(default), "runtimes": ["transformers"]},
        edits=tuple(adding_stop(subject, right, "The model ends its texts with it.")),
    )


def unfit_stops(subject: Subject) -> frozenset[int]:
    """Return the stop tokens that no model is meant to have: ordinary text, and an EOS that starts a text."""
    tokenizer = subject.tokenizer
    eos = subject.spec.roles.get("eos")
    right_text = None if eos is None else _RIGHT_END_FOR.get(tokenizer.id_to_token(eos))
    starts = [eos] if eos is not None and right_text in subject.added_ids else []
    return frozenset([*_ordinary_stops(subject, turn_end(subject)), *starts])


def _ordinary_stops(subject: Subject, end: TurnEnd | None) -> list[int]:
    tokenizer = subject.tokenizer
    ordinary = [token_id for token_id in _all_stop_ids(subject) if subject.is_ordinary_text(token_id)]
    # RWKV's turns really end with a blank line, and so may those of any template that has no markers.
    if (end and not end.ids and not subject.template_writes("eos")) or (subject.gguf and subject.gguf.model == "rwkv"):
        ordinary = [token_id for token_id in ordinary if tokenizer.token_bytes(token_id) != b"\n\n"]
    # A model that writes captions, such as BLIP-2, is trained to end each with a newline.
    if subject.architecture and not subject.continues_text:
        ordinary = [token_id for token_id in ordinary if tokenizer.token_bytes(token_id) != b"\n"]
    may_be_meant = line_stops(subject)
    return [token_id for token_id in ordinary if token_id not in may_be_meant]


def _stops_at_text(subject: Subject, end: TurnEnd | None) -> Finding | None:
    tokenizer = subject.tokenizer
    ordinary = _ordinary_stops(subject, end)
    if not ordinary:
        return None
    wrong = ordinary[0]
    right = end.terminator if end and not subject.template_writes("eos") else None
    if right is None:
        right = _right_eos(subject, ordinary)
    programs = [name for name, ids in _programs(subject).items() if wrong in ids]
    is_default = bool(subject.gguf and wrong == subject.spec.roles.get("eos") and subject.key("eos_token_id") != wrong)
    cause = "The file declares no valid EOS, so llama.cpp takes" if is_default else "The files declare"
    if not subject.gguf:
        cause = f"{_eos_setting(subject, wrong)} has"
    return Finding(
        "stop-token",
        # A bare vocabulary with no special token at all has nothing better to declare.
        "warning" if is_default and not subject.added_ids else "error",
        "A stop token is ordinary text",
        f"{cause} {name_of(tokenizer, wrong)} as a stop token. {_named(programs)} will cut each answer off at its "
        f"first {quoted(tokenizer.token_bytes(wrong))}.",
        f"Stop at {name_of(tokenizer, right)} instead."
        if right is not None
        else "Set EOS to the token that the model was trained to end a text with.",
        {"terminator": right, "stop_ids": _all_stop_ids(subject), "ordinary": ordinary, "runtimes": programs},
        edits=()
        if right is None
        else tuple(replacing_stops(subject, ordinary, right, "The old one is ordinary text.")),
    )


def _eos_setting(subject: Subject, token_id: int) -> str:
    """The setting that makes a token EOS."""
    configured = configured_ids(subject.json, "eos")
    if configured and token_id in configured.ids:
        return f"`eos_token_id` in {configured.file}"
    if token_id != subject.spec.roles.get("eos") and token_id in (class_stops(subject.json) or ()):
        return "No config has `eos_token_id`, and the model's class by default"
    return "The tokenizer's `eos_token`" if subject.json.tokenizer_config else "EOS"


def _right_eos(subject: Subject, wrong: list[int]) -> int | None:
    """The tokenizer's own EOS if only a config is wrong, and otherwise the token that has the usual name."""
    eos = subject.spec.roles.get("eos")
    return subject.usual_token("eos") if eos is None or eos in wrong else eos


def _eos_is_no_end(subject: Subject) -> Finding | None:
    """EOS is a token that starts a text or a turn, or the unknown token, though the vocabulary has a real end token."""
    tokenizer = subject.tokenizer
    configured = configured_ids(subject.json, "eos")
    # A list may rightly hold the start of the next turn as well.
    declared = [subject.spec.roles.get("eos"), *(configured.ids if configured and len(configured.ids) == 1 else ())]
    for text, right_text in _RIGHT_END_FOR.items():
        wrong = tokenizer.token_to_id(text)
        right = tokenizer.token_to_id(right_text)
        if wrong is None or right is None or wrong not in declared:
            continue
        is_eos = wrong == subject.spec.roles.get("eos")
        in_input = is_eos and (subject.template_writes("eos") or wrong in subject.spec.wrap.after)
        rescued = right in known_to_llama_cpp(tokenizer)
        message = f"{_eos_setting(subject, wrong)} is {name_of(tokenizer, wrong)}, but this vocabulary ends "
        message += f"with {name_of(tokenizer, right)}. "
        if in_input:
            message += "The model's input gets the wrong token wherever EOS is written. "
        if rescued:
            message += "llama.cpp knows the right one by name and stops anyway. Other programs run on past the end."
        else:
            message += "Generation does not stop at the end of the text."
        reason = "It is this vocabulary's end token."
        configured_bos = configured_ids(subject.json, "bos")
        if is_eos or (configured_bos and wrong in configured_bos.ids):
            repair = f"Make {name_of(tokenizer, right)} EOS."
            edits = replacing_stops(subject, [wrong], right, reason)
        else:  # Only the model's config has it, and some models were trained so. To stop at both is safe.
            message += " If the model was trained to end with the first, it is the tokenizer's EOS that is wrong."
            repair = adding_advice(subject, right)
            edits = adding_stop(subject, right, reason)
        return Finding(
            "stop-token",
            "warning" if rescued and not in_input else "error",
            "EOS is the same as BOS" if wrong == subject.spec.roles.get("bos") else "EOS is not an end token",
            message,
            repair,
            {"terminator": right, "stop_ids": _all_stop_ids(subject), "rescued_by_llama_cpp": rescued},
            edits=tuple(edits),
        )
    return None


def _eos_is_placeholder(subject: Subject) -> Finding | None:
    """Converters fill the ids for which they found no text with names such as `[PAD151643]`."""
    eos = subject.spec.roles.get("eos")
    if not subject.gguf or eos is None or not PLACEHOLDER.fullmatch(subject.tokenizer.id_to_token(eos)):
        return None
    return Finding(
        "stop-token",
        "warning",
        "EOS is a placeholder",
        f"EOS is {name_of(subject.tokenizer, eos)}, a placeholder for an id without a text. Either the id is wrong, or "
        "the conversion lost the special tokens, and then no marker in a prompt is recognised.",
        subject.copy_from_original("the special tokens"),
        {"terminator": None, "stop_ids": _all_stop_ids(subject)},
    )


def _turn_never_ends(subject: Subject, end: TurnEnd) -> Finding | None:
    tokenizer = subject.tokenizer
    programs = _programs(subject)
    running_on = [name for name, ids in programs.items() if not ids.intersection(end.ids)]
    if not running_on:
        late = _stops_only_at_the_next_turn(subject, end)
        return late or _last_answer_left_open(subject, end) or _only_generation_config_stops(subject, end)
    after_question = text_between(subject.conversations.answered, QUESTION, ANSWER) or ""
    closes_questions = set(special_ids_in(subject, after_question)).intersection(_all_stop_ids(subject))
    if end.terminator is None or (not end.is_closed and (closes_questions or _opens_questions(subject, end))):
        return _template_writes_no_end(subject, end)
    if not subject.has_row(end.terminator):
        return None  # The model cannot write it at all, which is a fault of its own.
    if subject.is_adapter and not configures_stops(subject.json):
        return _left_to_the_base_model(subject, end.terminator)
    rescued = bool(programs.get("llama.cpp", known_to_llama_cpp(tokenizer)).intersection(end.ids))
    stopping = [name for name in programs if name not in running_on]
    declared = sorted(programs[running_on[-1] if subject.gguf else running_on[0]])
    message = (
        f"The template ends the assistant's answer with {name_of(tokenizer, end.terminator)}, but "
        f"{_declaration(subject, running_on[0])} {_names(subject, declared)}. "
        f"{_named(running_on)} will run on past the answer."
    )
    message += _overruled(subject)
    if "vLLM" in stopping:
        message += " vLLM also reads the tokenizer's `eos_token`, and stops."
    if rescued:
        message += " llama.cpp knows the token by name, and stops."
    if not stopping or subject.gguf:
        message += " If this is a base model, it is the template that does not belong."
    elif declared and end.terminator == subject.spec.roles.get("eos"):
        message += " If this is a base model, its `eos_token` and its template were copied from a chat model."
    # Less is known of a template that closes no turn, or that takes only unusual requests.
    is_sure = end.is_closed and subject.conversations.style in ("plain", "parts")
    edits = tuple(adding_stop(subject, end.terminator, "The template ends a turn with it."))
    return Finding(
        "stop-token",
        "error" if is_sure and not rescued and not stopping else "warning",
        "The token that ends a turn is not a stop token",
        message,
        adding_advice(subject, end.terminator),
        {"terminator": end.terminator, "stop_ids": declared, "rescued_by_llama_cpp": rescued, "runtimes": running_on},
        edits=edits,
        is_common=rescued and running_on == ["declared"],
    )


def _opens_questions(subject: Subject, end: TurnEnd) -> bool:
    """Whether an answer is followed only by the start of the next question. Only GLM's models end a turn so."""
    before_question = (subject.conversations.prompt or "").partition(QUESTION)[0]
    opens = end.terminator in special_ids_in(subject, before_question)[-1:]
    return opens and "[gMASK]" not in subject.added_ids


def _left_to_the_base_model(subject: Subject, terminator: int) -> Finding:
    return Finding(
        "stop-token",
        "note",
        "The adapter stops only if its base model stops at the end of a turn",
        f"Turns end with {name_of(subject.tokenizer, terminator)}, which is not this tokenizer's EOS. An adapter gets "
        "its stop ids from its base model. A chat model lists that token, and a model that was not tuned does not.",
        f"See that the base model's {GENERATION_CONFIG} has {terminator} in `eos_token_id`, or pass it to `generate`.",
        {"terminator": terminator, "stop_ids": _all_stop_ids(subject), "runtimes": []},
    )


def _stops_only_at_the_next_turn(subject: Subject, end: TurnEnd) -> Finding | None:
    late = {name: ids for name, ids in _programs(subject).items() if ids.isdisjoint(end.closing)}
    if end.terminator is None or not end.is_closed or not late:
        return None
    stops = sorted(next(iter(late.values())))
    return Finding(
        "stop-token",
        "warning",
        "The token that ends a turn is not a stop token",
        f"The template ends the assistant's answer with {name_of(subject.tokenizer, end.terminator)}, but the stop "
        f"tokens are {_names(subject, stops)}. {_named(list(late))} will stop only if the model goes on to open the "
        "next turn.",
        adding_advice(subject, end.terminator),
        {"terminator": end.terminator, "stop_ids": stops, "runtimes": list(late)},
        edits=tuple(adding_stop(subject, end.terminator, "The template ends a turn with it.")),
    )


def _last_answer_left_open(subject: Subject, end: TurnEnd) -> Finding | None:
    at_the_end = text_between(subject.conversations.answered, ANSWER)
    if end.is_closed or end.terminator is None or at_the_end is None or at_the_end.strip():
        return None
    return Finding(
        "stop-token",
        "note",  # Some templates do this on purpose, so that the model can go on with that answer.
        "The template does not end the last answer",
        f"Earlier answers are followed by {name_of(subject.tokenizer, end.terminator)}, but a conversation's last one "
        "is not. A model that is fine-tuned on such texts does not learn to stop.",
        "To fine-tune, add a stop token after each example's last answer.",
        {"terminator": end.terminator, "stop_ids": _all_stop_ids(subject), "runtimes": []},
    )


def _only_generation_config_stops(subject: Subject, end: TurnEnd) -> Finding | None:
    eos = subject.spec.roles.get("eos")
    if subject.gguf or eos is None or eos in end.ids or end.terminator is None or not end.is_closed:
        return None
    tokenizer = subject.tokenizer
    file = stop_file(subject.json)
    return Finding(
        "stop-token",
        "note",  # Gemma is published like this.
        "The tokenizer's EOS does not end a turn",
        f"Turns end with {name_of(tokenizer, end.terminator)}, and {file} says so, but the tokenizer's "
        f"`eos_token` is {name_of(tokenizer, eos)}. Programs and trainers that go by `eos_token` alone run on, and so "
        f"does any copy that is made without {file}.",
        f"For such a program, set `eos_token` to {quoted(tokenizer.id_to_token(end.terminator))}.",
        {"terminator": end.terminator, "stop_ids": [eos], "runtimes": []},
        is_common=True,
    )


def _template_writes_no_end(subject: Subject, end: TurnEnd) -> Finding | None:
    stops = _all_stop_ids(subject)
    if not stops or any(end.text.startswith(subject.tokenizer.decode([token_id]) or "\0") for token_id in stops):
        return None
    # Programs that run such a model stop at that text, or at the blank line.
    ends_with_text = (
        bool((text_between(subject.conversations.answered, ANSWER) or "").strip()) or end.text[:2] == "\n\n"
    )
    return Finding(
        "stop-token",
        "note" if ends_with_text else "warning",
        "The template writes no stop token after an answer",
        f"The assistant's answer is followed by {quoted(end.text)}, and by none of {_names(subject, stops)}. A model "
        "that is fine-tuned with this template never learns to stop, and earlier answers in a chat look unfinished.",
        "Make the template write `eos_token`, or the model's end-of-turn token, after each of the assistant's turns.",
        {"terminator": None, "stop_ids": stops, "after_answer": end.text[:LONGEST_ENDING]},
    )


def _eos_not_configured(subject: Subject) -> Finding | None:
    """With no template to go by, training texts end with the tokenizer's EOS, so transformers must stop there."""
    configured = stop_ids(subject.tokenizer).get("transformers")
    eos = subject.spec.roles.get("eos")
    if configured is None or eos is None or eos in configured:
        return None
    if configured and not subject.continues_text:
        return None  # A model that translates or transcribes may rightly stop at another token.
    return Finding(
        "stop-token",
        "warning",
        "transformers does not stop at the tokenizer's EOS",
        f"The tokenizer's `eos_token` is {name_of(subject.tokenizer, eos)}, but {stop_file(subject.json)} declares "
        f"{_names(subject, configured)}. A model that was trained to end its texts with EOS runs on in transformers."
        + _overruled(subject),
        adding_advice(subject, eos),
        {"terminator": eos, "stop_ids": sorted(configured), "runtimes": ["transformers"]},
        edits=tuple(adding_stop(subject, eos, "It is the tokenizer's EOS.")),
    )


def _overruled(subject: Subject) -> str:
    """A sentence, after a space, if only config.json has stop ids, and they do not count."""
    configured = configured_ids(subject.json, "eos")
    if not configured or configured.file == stop_file(subject.json):
        return ""
    return f" `eos_token_id` in config.json does not count, since there is a {GENERATION_CONFIG}."


def _named(programs: list[StoppingProgram]) -> str:
    if "llama.cpp" in programs:
        return "llama.cpp"
    return listed(_PROGRAM_NAMES.get(name, name) for name in programs)


def _names(subject: Subject, ids: Iterable[int]) -> str:
    names = [name_of(subject.tokenizer, token_id) for token_id in sorted(ids)]
    return listed(names) if names else "no stop token"


def _declaration(subject: Subject, program: StoppingProgram) -> str:
    if program == "transformers":
        return f"{stop_file(subject.json)} declares"
    return "the file declares" if subject.gguf else "the files declare"
