"""What only a server can be asked: ids without special tokens, decoding, and chat prompts."""

import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher

from mergescope.analysis.chat.battery import battery
from mergescope.analysis.chat.template import prompt_ids, render_requests, token_variables
from mergescope.analysis.diagnose.mistakes.decoding.accounts import decoding_accounts
from mergescope.analysis.diagnose.mistakes.decoding.style import DecodingStyle
from mergescope.analysis.diagnose.mistakes.departure import departure
from mergescope.analysis.diagnose.mistakes.telling_texts import GREETING
from mergescope.analysis.diagnose.mistakes.variant import NamedCause
from mergescope.analysis.diagnose.probes import ORDINARY
from mergescope.analysis.diagnose.verify.result import Failure, Findings
from mergescope.analysis.diagnose.verify.session import Session
from mergescope.analysis.diagnose.verify.targets.servers import Body, Refused, TestedServer
from mergescope.analysis.diagnose.verify.vocabulary_texts import Covered
from mergescope.analysis.inputs import ids_of
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted
from mergescope.spec import Wrap

_WORDS = re.compile(r"<[^<>\s]+>|\w+|.", re.DOTALL)
_COMPARED_CHARACTERS = 10_000
_BARE_TEXTS = (GREETING, " a", "a\n", "é 🦙")
_DECODED_TEXTS = ("a", " a", "a b ", "a , b . I 'm", "🦙", "a\nb", *ORDINARY)
_ALWAYS_ADDED = NamedCause(
    "add-special-ignored",
    "wrap",
    "added special tokens when asked not to",
    "Leave BOS and EOS out when the request says so. Otherwise a chat prompt gets them twice.",
)


def check_bare_ids(tokenizer: Tokenizer, server: TestedServer, session: Session, findings: Findings) -> None:
    """Texts whose ids were right with special tokens must also be right without."""
    bare = tokenizer.replace(wrap=Wrap())
    tested = 0
    for text in _BARE_TEXTS:
        right = ids_of(bare, text)
        with_special = session.ask(text)
        if right is None or with_special is None or (ids := server.encode_bare(text, session.timeout)) is None:
            continue
        tested += 1
        # A fault in the text's own tokens shows in both answers, and has been reported.
        if ids != right and (with_special == ids_of(tokenizer, text, add_special=True)):
            cause = _ALWAYS_ADDED if ids == with_special else None
            found = departure(bare, bare.trace(text), ids)
            findings.failures.append(
                Failure(text, ids, right, found.stage, f"Without special tokens: {found.sentence}", cause)
            )
            findings.causes += [cause] if cause else []
            break
    if tested:
        findings.cases += tested
        findings.coverage.append(Covered("Texts without special tokens", tested, len(_BARE_TEXTS)))


def check_decoding(tokenizer: Tokenizer, server: TestedServer, session: Session, findings: Findings) -> None:
    examples = []
    for ids in _ids_to_decode(tokenizer):
        if not session.is_open or (printed := server.decode(ids, session.timeout)) is None:
            break
        examples.append((ids, printed))
    if not examples:
        findings.notes.append(f"Decoding was not tested, since {server.product} offers none.")
        return
    findings.cases += len(examples)
    findings.coverage.append(Covered("Decoded texts", len(examples), len(examples)))

    # llama.cpp joins tokens as it would stream them, and so keeps the dummy space.
    styles = [DecodingStyle(first_space="kept" if server.is_llama_cpp else "right")]
    if tokenizer.spec.decoding.clean_spaces:
        styles.append(DecodingStyle(tidy=True))
    wrong = [(ids, text) for ids, text in examples if all(style.decode(tokenizer, ids) != text for style in styles)]
    if not wrong:
        return
    accounts = decoding_accounts(tokenizer, examples)
    causes = [cause for cause in accounts[0][0] if not _is_habit(cause, server)] if accounts else []
    findings.causes += causes
    ids, printed = min(wrong, key=lambda example: len(example[0]))
    detail = f"{len(wrong):,} of {len(examples):,} decoded texts are wrong."
    failure = Failure(tokenizer.decode(ids), ids, ids, "decode", detail, printed=printed)
    findings.failures += [replace(failure, cause=cause) for cause in causes] or [failure]


def _is_habit(cause: NamedCause, server: TestedServer) -> bool:
    return server.is_llama_cpp and cause.code == "added-space"


def _ids_to_decode(tokenizer: Tokenizer) -> Iterator[list[int]]:
    """Runtimes print the unknown token, and the dummy space beside a special token, each in their own way."""
    spec = tokenizer.spec
    unknown = {spec.fallback.unknown_id, spec.roles.get("unk")}
    texts = list(_DECODED_TEXTS)
    if not spec.decoding.strip_first_space:
        tokens = [token.text.decode(errors="replace") for token in spec.special.tokens]
        texts += [f"a{token}b" for token in dict.fromkeys([*tokens[:10], *tokens[-20:]])]
    for text in texts:
        if (ids := ids_of(tokenizer, text)) and unknown.isdisjoint(ids):
            yield ids


def check_chat(tokenizer: Tokenizer, server: TestedServer, session: Session, findings: Findings) -> None:
    if not tokenizer.spec.about.chat_templates:
        findings.notes.append("Chat prompts were not tested, since the reference has no chat template.")
        return
    requests = {name: body for name, body in battery().items() if server.chat_keys.issuperset(body)}
    rendered = render_requests(tokenizer, requests.values())
    prompts = {name: each.text for name, each in zip(requests, rendered, strict=True) if each.error is None}

    refused = {}
    failures: list[Failure] = []
    tested = 0
    for name, right in prompts.items():
        try:
            answer = server.render(requests[name], session.timeout) if session.is_open else None
        except Refused as refusal:
            refused[name] = str(refusal)
            continue
        if answer is not None:
            tested += 1
            failures += _prompt_failures(tokenizer, server, name, requests[name], right, answer)
    findings.cases += tested
    if tested:
        findings.coverage.append(Covered("Chat prompts", tested, len(prompts)))
    if refused:
        first = next(iter(refused.values()))
        findings.notes.append(f"It would not render these conversations: {listed(refused)}. It replied with {first}")
    elif not tested:
        findings.notes.append(f"Chat prompts were not tested, since {server.product} shows none.")
    if failures:
        cause = _chat_cause(tokenizer, server, session, len(failures), tested)
        failures = [replace(failure, cause=cause) for failure in failures]
        # With the right template, and the plainest prompt right, what is left is how the server treats any model.
        if cause.code == "chat-rendering" and failures[0].request != next(iter(requests.values())):
            findings.tolerated += failures
        else:
            findings.causes.append(cause)
            findings.failures += failures


def _prompt_failures(
    tokenizer: Tokenizer, server: TestedServer, name: str, request: Body, right: str, answer: str | list[int]
) -> Iterator[Failure]:
    right_ids = prompt_ids(tokenizer, right)
    bos = token_variables(tokenizer).get("bos_token", "")
    if isinstance(answer, str):
        # The server takes a leading BOS off the text, and its tokenizer puts it back.
        printed = bos + answer if right.startswith(bos) and not answer.startswith(bos) else answer
        ids = prompt_ids(tokenizer, printed)
    else:
        ids = answer
        known = [i for i in ids if 0 <= i < tokenizer.vocab_size]
        printed = tokenizer.decode(known)
        if printed == tokenizer.decode(right_ids):
            return  # The prompt is right. If its ids are not, the texts have shown that.
    if ids != right_ids and printed != right:
        our_part, their_part = _first_difference(right, printed)
        detail = f"For {name}, it writes {_part(their_part)} where the reference writes {_part(our_part)}."
        yield Failure(right, ids, right_ids, "chat", detail, printed=printed, request=request)


def _first_difference(right: str, printed: str) -> tuple[str, str]:
    """Compared word by word, so that letters which two words happen to share do not cut a difference up."""
    ours, theirs = (_WORDS.findall(text[:_COMPARED_CHARACTERS]) for text in (right, printed))
    for tag, our_start, our_end, their_start, their_end in SequenceMatcher(None, ours, theirs, False).get_opcodes():
        if tag != "equal":
            return "".join(ours[our_start:our_end]), "".join(theirs[their_start:their_end])
    return right[_COMPARED_CHARACTERS:], printed[_COMPARED_CHARACTERS:]


def _part(text: str) -> str:
    return quoted(text, 60) if text else "nothing"


def _chat_cause(tokenizer: Tokenizer, server: TestedServer, session: Session, wrong: int, tested: int) -> NamedCause:
    share = f"{wrong} of {tested} conversations"
    source = server.template(session.timeout)
    if source is None:
        advice = "Give the server the reference's chat template, and see whether it changes messages before rendering."
        return NamedCause(
            "chat-template", "chat", f"gave other prompts than the reference's template for {share}", advice
        )
    if source.strip() not in [each.strip() for each in tokenizer.spec.about.chat_templates.values()]:
        advice = (
            "Start it with the reference's template, or repair the file: `mergescope fix MODEL.gguf --like ORIGINAL`."
        )
        return NamedCause("chat-template", "chat", f"used another chat template, which changes {share}", advice)
    advice = "The server changes these requests before it renders them, or sets the template's variables itself."
    return NamedCause(
        "chat-rendering", "chat", f"rendered the reference's own template differently for {share}", advice
    )
