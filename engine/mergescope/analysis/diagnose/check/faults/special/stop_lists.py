"""A model stops where an answer ends, but its list of stop tokens has one too many, or one too few for tools."""

from collections.abc import Iterator

from mergescope.analysis.chat.cautions.stops import INSIDE_A_REPLY
from mergescope.analysis.diagnose.check.edits import SetJson
from mergescope.analysis.diagnose.check.faults.chat.tools import ARGUMENTS, RESULTS, tool_request
from mergescope.analysis.diagnose.check.faults.special.stop_repairs import (
    adding_advice,
    adding_in_a_free_key,
    adding_stop,
)
from mergescope.analysis.diagnose.check.faults.special.turn_end import closes_a_channel, special_ids_in, turn_end
from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.stop_ids import (
    GENERATION_CONFIG,
    configured_ids,
    configures_stops,
    ids_in,
    stop_file,
    stop_ids,
)
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.diagnose.conversation import QUESTION, text_between
from mergescope.analysis.inputs import name_of
from mergescope.spec import Kind

_TEXT_ENDS = ("<|endoftext|>", "<|end_of_text|>")


def early_stops(subject: Subject) -> Iterator[Finding]:
    tokenizer = subject.tokenizer
    declared = set(subject.spec.about.stop_ids)
    for text, token_id in subject.added_ids.items():
        if token_id in declared and (INSIDE_A_REPLY.fullmatch(text) or closes_a_channel(subject, token_id)):
            configured = configured_ids(subject.json, "eos")
            edits = []
            if configured and (others := [each for each in configured.ids if each != token_id]):
                edits.append(SetJson(configured.file, ("eos_token_id",), others, "A reply goes on after that token."))
            yield Finding(
                "stop-token",
                "warning",
                "Generation stops in the middle of a reply",
                f"{name_of(tokenizer, token_id)} is a stop token, but the model writes it before its answer or its "
                "tool call is complete. Replies come out empty or cut off.",
                "Take it out of the stop tokens.",
                {"terminator": None, "stop_ids": sorted(declared), "early": token_id},
                edits=tuple(edits),
            )


def end_missed_by_some(subject: Subject) -> Iterator[Finding]:
    """transformers stops at the end of a turn, but a simpler program reads only one file, or only one id."""
    stops = ids_in(subject.json.generation_config, "eos")
    end = turn_end(subject) if len(stops) > 1 and subject.continues_text else None
    if end is None or end.terminator not in stops:
        return
    in_config = ids_in(subject.model_config, "eos")
    programs = ["keep only the first stop id"] if stops[0] not in end.ids else []
    if in_config and set(in_config).isdisjoint(end.ids):
        programs.append("read only config.json")
    if programs:
        yield Finding(
            "stop-token",
            "note",
            f"Programs that {' or '.join(programs)} run on",
            f"Turns end with {name_of(subject.tokenizer, end.terminator)}, which is one of {len(stops)} stop ids in "
            f"{GENERATION_CONFIG}. A program misses it if it does not read that whole list.",
            f"Make the program stop at every id of `eos_token_id` in {GENERATION_CONFIG}.",
            {"terminator": end.terminator, "stop_ids": list(stops), "runtimes": []},
            is_common=True,
        )


def line_stops(subject: Subject) -> list[int]:
    """Return the line breaks that a config lists beside the real EOS, as for a model that completes one line."""
    tokenizer = subject.tokenizer
    configured = configured_ids(subject.json, "eos")
    eos = subject.spec.roles.get("eos")
    if configured is None or eos is None or eos not in configured.ids or subject.is_ordinary_text(eos):
        return []
    if configured.file != stop_file(subject.json):
        return []  # transformers does not read that list.
    ordinary = [token_id for token_id in configured.ids if subject.is_ordinary_text(token_id)]
    return [token_id for token_id in ordinary if not tokenizer.token_bytes(token_id).strip(b"\r\n")]


def stops_at_line_ends(subject: Subject) -> Iterator[Finding]:
    ids = line_stops(subject)
    if ids and subject.continues_text:
        yield Finding(
            "stop-token",
            "warning",
            "Generation stops at the end of a line",
            f"`eos_token_id` in {stop_file(subject.json)} has {name_of(subject.tokenizer, ids[0])} beside EOS, so "
            "each answer is cut off there. That is right only for a model that is meant to write no more.",
            "For longer answers, take it out of that list.",
            {"terminator": subject.spec.roles["eos"], "stop_ids": sorted(subject.spec.about.stop_ids), "ordinary": ids},
        )


def suppressed_stops(subject: Subject) -> Iterator[Finding]:
    suppressed = subject.json.generation_config.get("suppress_tokens")
    configured = configured_ids(subject.json, "eos")
    if isinstance(suppressed, list) and configured and all(token_id in suppressed for token_id in configured.ids):
        others = [token_id for token_id in suppressed if token_id not in configured.ids]
        yield Finding(
            "stop-token",
            "warning",
            "The stop token can never be generated",
            f"`suppress_tokens` in generation_config.json holds {name_of(subject.tokenizer, configured.ids[0])}, so "
            "transformers runs on to the length limit.",
            "Take it out of that list.",
            {"terminator": configured.ids[0], "stop_ids": list(configured.ids)},
            edits=(SetJson(GENERATION_CONFIG, ("suppress_tokens",), others, "The model must be able to stop."),),
        )


def forced_length(subject: Subject) -> Iterator[Finding]:
    config = subject.json.generation_config
    for least_key, most_key in ("min_length", "max_length"), ("min_new_tokens", "max_new_tokens"):
        least = config.get(least_key)
        most = config.get(most_key)
        if type(least) is int and type(most) is int and 0 < most <= least and subject.continues_text:
            yield Finding(
                "stop-token",
                "warning",
                "Generation cannot stop before its limit",
                f"`{least_key}` in {GENERATION_CONFIG} is {least:,}, and `{most_key}` is {most:,}. transformers "
                "suppresses EOS until the first is reached, so every answer runs on.",
                f"Take `{least_key}` out.",
                {"terminator": None, "stop_ids": sorted(subject.spec.about.stop_ids), least_key: least},
            )


def unstopped_tool_calls(subject: Subject) -> Iterator[Finding]:
    """Some formats end a tool call with another token than an answer, such as `<|call|>` or `<|eom_id|>`."""
    programs = stop_ids(subject.tokenizer)
    stops = programs.get("llama.cpp") or programs.get("transformers")
    if not stops or "tool_calls" not in subject.template or not subject.conversations.texts:
        return
    end = turn_end(subject)
    if end is None or not stops.intersection(end.ids):
        return  # It does not stop after an answer either, which is a fault of its own.
    called, answered = subject.render(tool_request(subject, results=False), tool_request(subject))
    ending = text_between(text_between(called.text, QUESTION), ARGUMENTS[0])
    joint = text_between(text_between(answered.text, QUESTION), ARGUMENTS[0], RESULTS[0])
    after_call = special_ids_in(subject, ending or "")
    before_result = special_ids_in(subject, joint or "")
    if stops.intersection(after_call + before_result):
        return
    # GLM closes no turn. Its model ends a call by writing the token that opens the result.
    candidates = after_call[-1:] + before_result[len(after_call) :][:1]
    control = [token_id for token_id in candidates if subject.spec.vocabulary.kinds[token_id] == Kind.CONTROL]
    # A token that opens every turn comes only after the real end, which may be missing from the vocabulary.
    in_any_prompt = special_ids_in(subject, text_between(subject.conversations.prompt, QUESTION) or "")
    if not control or control[0] in in_any_prompt:
        return
    last = control[0]
    # In a GGUF, EOS must go on ending an answer.
    adding = adding_in_a_free_key if subject.gguf else adding_stop
    yield Finding(
        "stop-token",
        "warning",
        "Generation does not stop after a tool call",
        f"The template ends a tool call with {name_of(subject.tokenizer, last)}, which is not a stop token. The "
        "model runs on, and invents the tool's result.",
        _second_stop_advice(subject, last),
        {"terminator": last, "stop_ids": sorted(stops)},
        edits=tuple(adding(subject, last, "The template ends a tool call with it.")),
    )


def undeclared_message_end(subject: Subject) -> Iterator[Finding]:
    """Llama 3.1 ends a call of a built-in tool with another token than an answer."""
    token_id = subject.marker_ids.get("<|eom_id|>")
    declared = subject.spec.about.stop_ids
    if token_id is not None and declared and token_id not in declared:
        yield Finding(
            "stop-token",
            "note",
            "`<|eom_id|>`, which ends a tool call, is not declared as a stop token",
            "The template ends a call of a built-in tool with it. llama.cpp knows it by name. Its older versions and "
            "other programs run on, and invent the tool's result.",
            _second_stop_advice(subject, token_id),
            {"terminator": token_id, "stop_ids": sorted(declared), "runtimes": []},
            is_common=True,
        )


def undeclared_text_end(subject: Subject) -> Iterator[Finding]:
    """Qwen and Llama 3 end a turn with one token, and a document with another. Their makers list both."""
    declared = subject.spec.about.stop_ids
    text_ends = [subject.added_ids[text] for text in _TEXT_ENDS if text in subject.added_ids]
    is_known_by_name = subject.gguf and subject.spec.about.runtime != "ollama"
    if is_known_by_name or not text_ends or not set(text_ends).isdisjoint(declared) or not subject.continues_text:
        return
    end = turn_end(subject)
    if end and end.terminator in declared and (subject.gguf or configures_stops(subject.json)):
        yield Finding(
            "stop-token",
            "note",
            f"{name_of(subject.tokenizer, text_ends[0])}, which ends a plain text, is not declared as a stop token",
            "A model may write it after a prompt that is not a chat, and now and then after an answer. llama.cpp "
            "knows it by name. Other programs print it, and run on.",
            _second_stop_advice(subject, text_ends[0]),
            {"terminator": text_ends[0], "stop_ids": sorted(declared), "runtimes": []},
            is_common=True,
        )


def sound_stop_tokens(subject: Subject, findings: list[Finding]) -> tuple[str, ...]:
    """Return the names of the tokens at which every program stops that follows the files."""
    faults = [finding for finding in findings if finding.severity != "note"]
    is_faulty = any(fault.severity == "error" or fault.code == "stop-token" for fault in faults)
    by_program = list(stop_ids(subject.tokenizer).values())
    if is_faulty or not by_program or not subject.continues_text or subject.is_adapter:
        return ()
    return tuple(name_of(subject.tokenizer, token_id) for token_id in sorted(frozenset.intersection(*by_program)))


def _second_stop_advice(subject: Subject, token_id: int) -> str:
    return f"Make {token_id} the EOM or EOT id." if subject.gguf else adding_advice(subject, token_id)
