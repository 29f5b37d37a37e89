"""The lessons on things that models get wrong because of their tokens."""

import streamlit as st

from mergescope.analysis.explore.lessons import puzzles
from mergescope.analysis.inputs import as_text
from pages.components import layout, safe, tokens
from pages.state import session
from pages.views.learn.parts import example, lesson, strip, traced
from pages.views.vocabulary import untrained

_SUSPECTS_SHOWN = 12


def draw() -> None:
    lesson(
        "Why can't a model count the r's in strawberry?",
        "Most models are not given the letters. They get one id for each token, and nothing in an id says how the "
        "token is spelled. A model must have learned each spelling from its training text, as a fact. Asking it to "
        "spell the word out first helps, since each letter then becomes a token.",
        _letters,
    )
    lesson(
        "Why is long addition hard?",
        "Adding works column by column, from the right. If a tokenizer cuts numbers into groups of digits, the groups "
        "of two numbers need not line up, and the model has to undo them before it can add. That is why many newer "
        "tokenizers give each digit a token, or cut groups of three. Commas make the groups start from the right.",
        _digits,
    )
    lesson(
        "Why does a space at the end spoil a prompt?",
        "Where a space belongs to the word after it, a model that completes text expects to write that space itself. "
        "A prompt that ends in a space has used it up, and ends in a token that is rare in that place.",
        _trailing_space,
    )
    lesson(
        "Why do a few tokens make a model talk nonsense?",
        "The tokenizer and the model are trained apart, often on different text. A string that was common in the "
        "first and absent from the second gets a token that the model never learns. The famous case is the user "
        "name *SolidGoldMagikarp*, which is one token in GPT-2's vocabulary. But models that share a vocabulary need "
        "not share its untrained tokens: only a model's own weights can show them.",
        _untrained,
    )


def _letters() -> None:
    left, right = st.columns([3, 1])
    with left:
        word = example("letters", "strawberry", "A word to count in")
    with right:
        letter = as_text(example("letter", "r", "The letter to count")).strip()
    trace = strip(word, "letter-tokens", marked=puzzles.letter_positions(traced(word), letter))
    safe.caption(puzzles.letters_verdict(trace, letter))


def _digits() -> None:
    trace = strip(example("digits", "48213 + 1975 = 50188", "A sum"), "digits")
    safe.caption(puzzles.digits_verdict(trace))
    safe.caption(puzzles.digits_habit(session.current()))


def _trailing_space() -> None:
    left, right = st.columns([3, 1])
    with left:
        prompt = example("prompt", "Once upon a", "A prompt").rstrip(b" ")
    with right:
        word = example("next-word", "time", "Its next word").lstrip(b" ")
    spaced = strip(prompt + b" ", "prompt-spaced", title="The prompt, with a space after it")
    whole = strip(prompt + b" " + word, "prompt-whole", title="The whole sentence, as a model meets it in training")
    safe.caption(puzzles.trailing_space_verdict(traced(prompt), spaced, whole))


def _untrained() -> None:
    trace = strip(example("rare", " SolidGoldMagikarp", "A rare string"), "rare")
    verdict = st.empty()
    ranking = None
    with layout.errors_shown():  # A file without weights gets a message, and the verdict still stands.
        ranking = untrained.read_weights("learn-read-weights")
    with verdict:
        safe.caption(puzzles.rare_token_verdict(trace, ranking))
    if ranking and (suspects := [token.id for token in ranking.tokens[:_SUSPECTS_SHOWN] if token.suspect]):
        safe.caption("These look the least trained. It is a suspicion, since no model was run.")
        tokens.token_strip(session.current(), suspects, key="learn-suspects")
