"""From a user's options to a recipe: finds the one that is named, and applies their changes."""

from dataclasses import replace

from mergescope.errors import MergescopeError
from mergescope.spec import Pattern, Split
from mergescope.training.recipes import MODELS, RECIPES, SPLITS, TIE_RULES, Recipe

# What a recipe's name means when it comes with another model.
_COUNTERPARTS = {
    ("sentencepiece", "unigram"): "unigram",
    ("huggingface", "wordpiece"): "hf-course-wordpiece",
    ("huggingface", "unigram"): "hf-course-unigram",
    ("textbook", "wordpiece"): "hf-course-wordpiece",
    ("textbook", "unigram"): "hf-course-unigram-words",
}


def recipe_for(
    recipe: str | Recipe | None = None,
    *,
    split: str | None = None,
    model: str | None = None,
    pattern: str | None = None,
    tie_rule: str | None = None,
    end_of_word: str | None = None,
    least_count: int | None = None,
) -> Recipe:
    """The recipe that `recipe` or `split` names, or else the usual one for `model`, with the other settings applied.

    With `pattern`, each match is a chunk. `tie_rule` is one of `TIE_RULES`. `end_of_word` respells the recipe's
    end-of-word symbol, and `least_count` is how often a pair must occur to be merged.
    """
    chosen = _chosen(recipe, split, model)
    if pattern is not None:
        chosen = _with_pattern(chosen, pattern)
    if end_of_word is not None:
        chosen = _with_end_of_word(chosen, end_of_word)
    if (tie_rule is not None or least_count is not None) and not chosen.makes_merges:
        raise MergescopeError(f"The recipe {chosen.name!r} merges no pairs, so it has no tie rule or least count.")
    if tie_rule is not None:
        chosen = replace(chosen, tie_rule=_named(tie_rule, list(TIE_RULES), "tie rule"))  # type: ignore[arg-type]
    if least_count is not None:
        if not isinstance(least_count, int) or not 1 <= least_count < 1 << 60:
            raise MergescopeError(f"The least count must be a whole number from 1 up, not {least_count!r:.20}.")
        chosen = replace(chosen, least_count=least_count)
    return chosen


def _chosen(recipe: str | Recipe | None, split: str | None, model: str | None) -> Recipe:
    model = None if model is None else _named(model, list(MODELS), "model")
    if recipe is not None and split is not None:
        raise MergescopeError("A recipe has its own split. Name only one of the two, or give the recipe a pattern.")
    if split is not None:
        chosen = SPLITS[_named(split, list(SPLITS), "split rule")]
    elif recipe is None:
        chosen = RECIPES.get(model or "", RECIPES["gpt2"])
    else:
        chosen = recipe if isinstance(recipe, Recipe) else RECIPES[_named(recipe, list(RECIPES), "recipe")]
    if model is None or model == chosen.model:
        return chosen
    if counterpart := _COUNTERPARTS.get((chosen.name, model)):
        return RECIPES[counterpart]
    fitting = ", ".join(name for name, other in RECIPES.items() if other.model == model)
    raise MergescopeError(f"The recipe {chosen.name!r} does not train the model {model!r}. These do: {fitting}.")


def _with_pattern(recipe: Recipe, pattern: str) -> Recipe:
    if not isinstance(pattern, str) or not pattern:
        raise MergescopeError("The pattern is empty. Give a regular expression that matches each chunk.")
    # Where a word's end is marked, what lies between the words is not wanted. Elsewhere no text may be lost.
    marks_words = recipe.end_of_word is not None or recipe.model == "wordpiece"
    split = Split(Pattern(pattern), "removed", invert=True) if marks_words else Split(Pattern(pattern))
    if not recipe.takes_pattern:
        raise MergescopeError(
            f"The recipe {recipe.name!r} ends a word at whitespace, and takes no pattern. Try subword-nmt or cs336."
        )
    stored_as = "ranks" if recipe.stored_as == "id-pairs" else recipe.stored_as
    title = f"{recipe.title}, with another pattern"
    between = "is dropped" if marks_words else "is one too"
    summary = f"Each match of the pattern is a chunk, and the text between two matches {between}."
    return replace(recipe, title=title, summary=summary, split=(split,), splits_when_encoding=True, stored_as=stored_as)


def _with_end_of_word(recipe: Recipe, text: str) -> Recipe:
    if recipe.end_of_word is None:
        raise MergescopeError(f"The recipe {recipe.name!r} has no end-of-word symbol. textbook and subword-nmt do.")
    if not isinstance(text, str) or not 0 < len(text) <= 20 or not text.isprintable() or " " in text:
        raise MergescopeError(f"{text!r:.40} cannot be an end-of-word symbol. Give a short one such as </w> or _.")
    return replace(recipe, end_of_word=recipe.end_of_word._replace(text=text))


def _named(name: str, choices: list[str], noun: str) -> str:
    """The choice that a name means. `GPT-2` and `gpt2` are one name."""
    for choice in choices:
        if _folded(choice) == _folded(str(name)):
            return choice
    raise MergescopeError(f"There is no {noun} called {name!r}. Choose one of {', '.join(choices)}.")


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
