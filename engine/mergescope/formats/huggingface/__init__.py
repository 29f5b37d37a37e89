"""Hugging Face's files: tokenizer.json, the looser files that came before it, and the configs beside them."""
