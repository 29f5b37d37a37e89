"""The lessons on how a tokenizer works."""

import re

import streamlit as st

from mergescope.analysis.compare.passages import passages
from mergescope.analysis.explore.lessons import basics
from mergescope.spec import Bpe
from pages.components import layout, safe, stepper, tokens
from pages.state import kept, session
from pages.views.learn.parts import example, lesson, strip
from pages.views.train import growing

_FIRST_SENTENCE = re.compile(r"\A(?:.*?[.。।]|\S+ \S+)")  # Thai has no full stop, and a space between clauses.


def draw() -> None:
    layout.section(
        "From bytes to words", "A BPE vocabulary is a list of merges. Keep only the first few, and press Play."
    )
    layout.live(_first_merges)()
    lesson(
        "Why not characters, or words?",
        "A model pays for every token, so single characters make each text long and slow. Whole words are short, but "
        "no list holds them all, and a new name or a typing slip would be unreadable. Most tokenizers take a middle "
        "way: a common word is one token, and a rare one is spelled from pieces.",
        _pieces,
    )
    lesson(
        "What is Ġ, or ▁?",
        "A space, as the file spells it. GPT-2 gave each of the 256 bytes a printable letter, and the space got `Ġ`, "
        "as the newline got `Ċ`. SentencePiece writes `▁`, which is not an underscore. So `Ġthe` and `▁the` are both "
        "a space followed by *the*, and the model sees neither spelling, only an id.",
        _spaces,
    )
    lesson(
        "Do “hello” and “ hello” differ?",
        "Most words follow a space, so most tokenizers make the space part of the word, which saves a token each "
        "time. The same word at the start of a line is then other bytes, and other tokens.",
        _leading_space,
    )
    lesson(*basics.how_words_are_cut(session.current()), _cutting)
    lesson(
        "Why do some files have both 1 and <0x31>?",
        "A tokenizer that works on characters cannot list every character there is. So some keep 256 spare tokens, "
        "`<0x00>` to `<0xFF>`, and spell a character that they lack by its UTF-8 bytes. This is *byte fallback*. The "
        "set is complete, so it holds `<0x31>`, the byte of `1`, although encoding never needs it.",
        _byte_fallback,
    )
    lesson(
        "Why does my language cost more?",
        "Tokens go to whatever was frequent in the tokenizer's training text, which for most models was mostly "
        "English. Other languages get fewer, so their words fall into more pieces. Where a tokenizer falls back on "
        "bytes, UTF-8 adds to it: a letter takes one byte in English, two in Greek or Russian, and three in Hindi or "
        "Chinese. More tokens mean a higher price and less room in the context.",
        _languages,
    )


def _first_merges() -> None:
    if not isinstance(session.current().spec.model, Bpe):
        label = session.current_label()
        safe.notice("info", f"{label} has no merges. Pick a BPE tokenizer in the sidebar to see them.")
        return
    text = example("merges", "The quickest way to understand a tokenizer is to watch it grow.", "Text to merge")
    growing.first_merges(session.current(), text, key="first-merges")


def _pieces() -> None:
    trace = strip(example("pieces", "The librarian untangled my overcaffeinated handwriting.", "A sentence"), "pieces")
    layout.counts(basics.sizes(trace))
    safe.caption(basics.size_verdict(trace))


def _spaces() -> None:
    strip(example("spaces", "the cat sat on the mat", "Words with spaces"), "spaces", spelled=True)
    safe.caption(basics.space_spelling(session.current()))


def _leading_space() -> None:
    word = example("hello", "hello", "A word")
    left, right = st.columns(2)
    with left:
        bare = strip(word, "bare", title="As typed")
    with right:
        spaced = strip(b" " + word, "spaced", title="After a space")
    safe.caption(basics.leading_space(bare, spaced))


def _cutting() -> None:
    tokenizer = session.current()
    greedy = kept.computed("learn-longest-match", tokenizer, lambda: basics.by_longest_match(tokenizer))
    word = example("order", basics.order_example(tokenizer, greedy or tokenizer), "A long word")
    if greedy is None:
        trace = strip(word, "merged")
    else:
        left, right = st.columns(2)
        with left:
            trace = strip(word, "merged", title="By the order of merges")
        with right:
            longest = strip(word, "longest", greedy, title="By longest match")
        safe.caption(basics.order_verdict(trace, longest))
    if len(trace.chunks):
        longest_chunk = int(trace.chunks.texts.lengths.argmax())
        stepper.merge_tree(tokenizer, trace.steps(longest_chunk), key="learn-tree")


def _byte_fallback() -> None:
    trace = strip(example("twins", "1 llama: 🦙", "Text with a rare character"), "twins")
    safe.caption(basics.fallback_verdict(trace))
    if ids := basics.byte_twins(session.current()):
        tokens.token_strip(session.current(), ids, key="learn-twin-ids", spelled=True)
        safe.caption("Both of these decode to the same byte.")
    else:
        safe.caption("To see both, pick the sample score-based.gguf in the sidebar.")


def _languages() -> None:
    openings = {passage.name: _FIRST_SENTENCE.findall(passage.text)[0] for passage in passages() if passage.script}
    english = strip(example("english", openings.pop("English"), "In English"), "english")
    name = st.selectbox(
        "Language (model-translated)",
        openings,
        list(openings).index("Greek"),
        key=kept.key("learn-language"),
        width=260,
    )
    other = strip(example(name, openings[name], f"In {name}"), "other")
    safe.caption(basics.language_verdict(english, other))
