"""Questions about tokenizers. Everything here takes tokenizers and returns data."""
