"""Trains BPE tokenizers and character vocabularies."""

from mergescope.analysis.train.curve import token_curve
from mergescope.analysis.train.rules import RULES, Rule
from mergescope.analysis.train.trainer import DEFAULT_SIZE, Training, run_training, smallest_size, train

__all__ = ["DEFAULT_SIZE", "RULES", "Rule", "Training", "run_training", "smallest_size", "token_curve", "train"]
