"""What else decides how a model behaves, beside the ids of text: its chat template, stop tokens and decoding."""
