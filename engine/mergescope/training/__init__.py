"""Trains BPE tokenizers and character vocabularies."""

from mergescope.training.curve import token_curve
from mergescope.training.rules import RULES, Rule
from mergescope.training.trainer import DEFAULT_SIZE, Training, run_training, smallest_size, train

__all__ = ["DEFAULT_SIZE", "RULES", "Rule", "Training", "run_training", "smallest_size", "token_curve", "train"]
