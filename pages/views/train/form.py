"""The settings of a training run, and the courses' examples that fill them in."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import streamlit as st

from mergescope import MergescopeError
from mergescope.analysis.teaching.examples import EXAMPLES
from mergescope.training import COURSES, MODELS, RECIPES, TIE_RULES, Recipe, recipe_for
from mergescope.training.trainer import blueprint_for, smallest_size
from pages.state import kept
from pages.views.train import training_text
from pages.views.train.training_text import TrainingText

MOST_TOKENS = 65_536

_SEPARATOR = re.compile(r"(?<=[>\]])[,;]\s*|,?\s+")  # Between special tokens.
_ROOM_FOR_BYTES = 280
_ROOM_FOR_CHARACTERS = 30
_BY_MODEL = {
    "bpe": [name for name, recipe in RECIPES.items() if recipe.model in ("bpe", "characters")],
    "wordpiece": [name for name, recipe in RECIPES.items() if recipe.model == "wordpiece"],
    "unigram": [name for name, recipe in RECIPES.items() if recipe.model == "unigram"],
}


class Settings(NamedTuple):
    recipe: Recipe
    vocab_size: int | None  # Either this is set,
    merges: int | None  # or this.
    special: tuple[str, ...]

    def name_for(self, text: TrainingText) -> str:
        """Such as `rhyme-gpt2-300`, or `low-lower-cs336-first-seen-12` if the tie rule is not the recipe's own."""
        usual = RECIPES[self.recipe.name]
        words = [text.name, self.recipe.name]
        if self.recipe.split != usual.split:
            words.append("pattern")
        if self.recipe.tie_rule != usual.tie_rule:
            words.append(self.recipe.tie_rule)
        return "-".join([*words, str(self.vocab_size or self.merges)])

    def description(self) -> str:
        recipe = self.recipe
        usual = RECIPES[recipe.name]
        summary = recipe.summary
        if recipe.end_of_word and usual.end_of_word:
            summary = summary.replace(usual.end_of_word.text, recipe.end_of_word.text)
        if self.vocab_size is None:
            return summary
        return f"{summary} The size counts every token, from {smallest_size(blueprint_for(recipe, self.special))} up."


def course_menu() -> None:
    """Choosing a course fills in its text and all the settings. The menu is then free for the next choice."""
    st.selectbox(
        "A course's example",
        EXAMPLES,
        None,
        placeholder="Load a course's example",
        key="train-course",
        on_change=_load_example,
        label_visibility="collapsed",
        width=330,
    )


def _load_example() -> None:
    example = EXAMPLES[st.session_state["train-course"]]
    st.session_state["train-course"] = None
    recipe = RECIPES[example.recipe]
    training_text.fill_in(example.texts, example.unseen)
    kept.set_widget("train-model", recipe.model)
    kept.set_widget(f"train-recipe-{recipe.model}", recipe.name)
    usual_merges = training_text.TABLE_MERGES if isinstance(example.texts, dict) else training_text.TYPED_MERGES
    kept.set_widget(_size_key(recipe, usual_merges), example.size)
    kept.set_widget(f"train-special-{_usual_special(recipe)}", "")
    kept.set_widget("train-pattern", "")
    kept.set_widget("train-tie", None)
    kept.set_widget("train-least", None)
    kept.set_widget("train-end", example.end_of_word or "")


def draw(text: TrainingText | None) -> Callable[[], Settings]:
    """Draw the widgets, in a row that the caller has opened. The function that is returned raises if one is wrong."""
    model = st.selectbox("Model", MODELS, format_func=MODELS.__getitem__, key=kept.key("train-model"), width=130)
    name = st.selectbox(
        "Recipe",
        _BY_MODEL[model],
        format_func=lambda name: RECIPES[name].title,
        key=kept.key(f"train-recipe-{model}"),
        width=250,
    )
    recipe = RECIPES[name]
    usual_merges = text.usual_merges if text else training_text.FILE_MERGES
    label = "Merges" if _counts_merges(recipe) else "Vocabulary size"
    # The widget has no limits of its own, since it would keep its last good value when given one past them.
    size = st.number_input(
        label, value=_usual_size(recipe, usual_merges), step=1, key=kept.key(_size_key(recipe, usual_merges)), width=150
    )
    with st.popover("More settings"):
        usual_special = _usual_special(recipe)
        special = st.text_input(
            "Special tokens",
            usual_special,
            key=kept.key(f"train-special-{usual_special}"),
            placeholder="With spaces between",
        )
        changes = _changes(recipe)

    def settings() -> Settings:
        chosen = recipe_for(recipe, **changes)
        tokens = tuple(filter(None, _SEPARATOR.split(special)))
        least = 0 if _counts_merges(recipe) else smallest_size(blueprint_for(chosen, tokens))
        if not least <= size <= MOST_TOKENS:
            raise MergescopeError(f"{label} must be from {least:,} to {MOST_TOKENS:,} here, not {size:,}.")
        return Settings(chosen, None, size, tokens) if _counts_merges(recipe) else Settings(chosen, size, None, tokens)

    return settings


def _changes(recipe: Recipe) -> dict[str, Any]:
    """The settings that apply to this recipe, as `recipe_for` takes them. None leaves one as the recipe has it."""
    own = "The recipe's own"
    changes: dict[str, Any] = {}
    if recipe.takes_pattern:
        changes["pattern"] = st.text_input("Split pattern", key=kept.key("train-pattern"), placeholder=own) or None
    if recipe.end_of_word:
        mark = st.text_input("End-of-word symbol", key=kept.key("train-end"), placeholder=recipe.end_of_word.text)
        changes["end_of_word"] = mark or None
    if recipe.makes_merges:
        changes["tie_rule"] = st.selectbox(
            "A tie goes to",
            TIE_RULES,
            None,
            TIE_RULES.__getitem__,
            key=kept.key("train-tie"),
            placeholder=TIE_RULES[recipe.tie_rule],
        )
        changes["least_count"] = st.number_input(
            "A pair must occur at least", value=None, step=1, key=kept.key("train-least"), placeholder=own
        )
    return changes


def _counts_merges(recipe: Recipe) -> bool:
    """Courses speak of merges, and everyone else of the vocabulary's size."""
    return recipe.makes_merges and recipe.name in COURSES


def _usual_size(recipe: Recipe, usual_merges: int) -> int:
    if _counts_merges(recipe) or usual_merges > _ROOM_FOR_BYTES:
        return usual_merges
    # A small vocabulary is mostly its alphabet.
    return usual_merges + (_ROOM_FOR_CHARACTERS if recipe.units == "characters" else _ROOM_FOR_BYTES)


def _size_key(recipe: Recipe, usual_merges: int) -> str:
    """A size is kept for as long as it means the same: texts and recipes that start from another get another widget."""
    return f"train-{'merges' if _counts_merges(recipe) else 'size'}-{_usual_size(recipe, usual_merges)}"


def _usual_special(recipe: Recipe) -> str:
    return "" if recipe.reserved or recipe.name in COURSES else "<|endoftext|>"
