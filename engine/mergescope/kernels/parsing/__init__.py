"""Reading the large tables of tokenizer files without a Python loop."""
