"""Turns a spec into a running tokenizer: compiles it into tables and steps, and runs the kernels on texts and ids."""
