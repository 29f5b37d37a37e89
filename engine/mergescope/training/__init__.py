"""Trains BPE, WordPiece, Unigram and character vocabularies, and extends a BPE vocabulary."""

from mergescope.training.recipe_choice import recipe_for
from mergescope.training.recipes import COURSES, MODELS, RECIPES, SPLITS, TIE_RULES, Recipe
from mergescope.training.results import MergeTraining, Training, UnigramTraining
from mergescope.training.texts import TrainingTexts
from mergescope.training.trainer import DEFAULT_SIZE, run_training, train
from mergescope.training.word_counts import read_word_counts

__all__ = [
    "COURSES",
    "DEFAULT_SIZE",
    "MODELS",
    "RECIPES",
    "SPLITS",
    "TIE_RULES",
    "MergeTraining",
    "Recipe",
    "Training",
    "TrainingTexts",
    "UnigramTraining",
    "read_word_counts",
    "recipe_for",
    "run_training",
    "train",
]
