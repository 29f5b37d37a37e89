"""Learn: the questions that beginners ask, each answered on the tokenizer in the sidebar."""

import re
from collections.abc import Callable
from weakref import WeakKeyDictionary

import streamlit as st

from mergescope import Tokenizer
from mergescope.analysis.compare.passages import passages
from mergescope.analysis.explore import lessons
from mergescope.pipeline.trace.result import Trace
from mergescope.spec import Bpe
from pages.components import layout, safe, stepper, tokens
from pages.components.text_box import text_box
from pages.state import session
from pages.views.train import growing

EXAMPLE_BYTES = 2000
FIRST_SENTENCE = re.compile(r"\A(?:.*?[.。।]|\S+ \S+)")  # Thai has no full stop, and a space between clauses.


def example(key: str, value: str, label: str) -> bytes:
    text = text_box(key=f"learn-{key}", value=value, label=label, rows=1, escapes=False)
    if len(text) > EXAMPLE_BYTES:
        safe.caption(f"Only the first {EXAMPLE_BYTES:,} bytes are used here. The Chunks page takes long texts.")
    return text[:EXAMPLE_BYTES]


def strip(text: bytes, key: str, tokenizer: Tokenizer | None = None, spelled: bool = False) -> Trace:
    tokenizer = tokenizer or session.current()
    trace = tokenizer.trace(text, add_special=False, parse_special=session.parse_special())
    tokens.token_strip(tokenizer, trace, key=f"learn-{key}", spelled=spelled)
    return trace


def lesson(question: str, answer: str) -> Callable[[Callable[[], None]], None]:
    """Draws the answer, and beside it the decorated example, which alone reruns on a keystroke."""

    def draw(function: Callable[[], None]) -> None:
        st.divider()
        left, right = st.columns([2, 3], gap="large")
        with left:
            layout.section(question)
            st.markdown(answer)
        with right:
            layout.live(function)()

    return draw


@layout.live
def from_bytes_to_words() -> None:
    text = example("merges", "The quickest way to understand a tokenizer is to watch it grow.", "Text to merge")
    if isinstance(session.current().spec.model, Bpe):
        growing.first_merges(session.current(), text, key="first-merges")
    else:
        safe.notice(
            "info", f"{session.current_label()} has no merges. Pick a BPE tokenizer in the sidebar to see them."
        )


layout.title("Learn", f"Every example runs on {session.current_label()}, and every one can be edited.")
layout.section("From bytes to words", "A BPE vocabulary is a list of merges. Keep only the first few, and press Play.")
from_bytes_to_words()


@lesson(
    "Why not characters, or words?",
    "A model pays for every token, so single characters make each text long and slow. Whole words are short, but no "
    "list holds them all, and a new name or a typing slip would be unreadable. Tokens lie between: a common word is "
    "one token, and a rare one is spelled from pieces.",
)
def pieces() -> None:
    text = example("pieces", "The librarian untangled my overcaffeinated handwriting.", "A sentence")
    layout.counts(lessons.sizes(strip(text, "pieces")))


@lesson(
    "What is Ġ, or ▁?",
    "A space, as the file spells it. GPT-2 gave each of the 256 bytes a printable letter, and the space got `Ġ`, as "
    "the newline got `Ċ`. SentencePiece writes `▁`, which is not an underscore. So `Ġthe` and `▁the` are both a space "
    "followed by *the*, and the model sees neither spelling, only an id.",
)
def spaces() -> None:
    strip(example("spaces", "the cat sat on the mat", "Words with spaces"), "spaces", spelled=True)
    safe.caption(lessons.space_spelling(session.current()))


@lesson(
    "Why do “hello” and “ hello” differ?",
    "Most words follow a space, so most tokenizers make the space part of the word, which saves a token each time. "
    "The same word at the start of a line is then other bytes, and other tokens. That is why a prompt that ends in a "
    "space goes badly: the model expected to write that space itself, as part of the next word.",
)
def hello() -> None:
    word = example("hello", "hello", "A word")
    left, right = st.columns(2)
    with left:
        safe.caption("As typed")
        bare = strip(word, "bare")
    with right:
        safe.caption("After a space")
        spaced = strip(b" " + word, "spaced")
    safe.caption(lessons.leading_space(bare, spaced))


@lesson(
    "Why does the order of merges matter?",
    "BPE replays its training: of all the pairs in a word, the one learned first merges first, wherever it stands. "
    "An early merge can take a letter that a longer token needed. *Longest match* takes the longest token from the "
    "left instead. It looks just as right, and is a common bug in new inference engines.",
)
def order() -> None:
    tokenizer = session.current()
    if tokenizer not in st.session_state.get("learn-greedy", {}):
        st.session_state["learn-greedy"] = WeakKeyDictionary({tokenizer: lessons.by_longest_match(tokenizer)})
    greedy = st.session_state["learn-greedy"][tokenizer]
    first = lessons.order_example(tokenizer, greedy or tokenizer)
    word = example(f"order-{first}", first, "A long word")
    left, right = st.columns(2)
    with left:
        safe.caption("By the order of merges" if greedy else "This tokenizer's own way")
        merged = strip(word, "merged")
    if greedy:
        with right:
            safe.caption("By longest match")
            longest = strip(word, "longest", greedy)
        safe.caption(lessons.order_verdict(merged, longest))
    if len(merged.chunks):
        stepper.merge_tree(tokenizer, merged.steps(int(merged.chunks.texts.lengths.argmax())), key="learn-tree")


@lesson(
    "Why are there both 1 and <0x31>?",
    "A tokenizer that merges characters cannot list every character there is. So it keeps 256 spare tokens, `<0x00>` "
    "to `<0xFF>`, and spells a character that it lacks by its UTF-8 bytes. This is *byte fallback*. The set is "
    "complete, so it holds `<0x31>`, the byte of `1`, although encoding never needs it. It is no duplicate.",
)
def twins() -> None:
    trace = strip(example("twins", "1 llama: 🦙", "Text with a rare character"), "twins")
    safe.caption(lessons.fallback_verdict(trace))
    if ids := lessons.byte_twins(session.current()):
        tokens.token_strip(session.current(), ids, key="learn-twin-ids", spelled=True)
        safe.caption("Both of these decode to the same byte.")
    else:
        safe.caption("To see both, pick the sample score-based.gguf in the sidebar.")


@lesson(
    "Why does my language cost more?",
    "Merges go to whatever was frequent in the training text, and that was mostly English. Other languages get fewer, "
    "so their words fall into more pieces. UTF-8 adds to it: a letter takes one byte in English, two in Greek or "
    "Russian, and three in Hindi or Chinese. More tokens mean a higher price and less room in the context.",
)
def languages() -> None:
    openings = {passage.name: FIRST_SENTENCE.findall(passage.text)[0] for passage in passages() if passage.script}
    english = strip(example("english", openings.pop("English"), "In English"), "english")
    name = st.selectbox("Language (model-translated)", openings, list(openings).index("Greek"), width=260)
    other = strip(example(name, openings[name], f"In {name}"), "other")
    safe.caption(lessons.language_verdict(english, other))
