"""tokenizer.bin, as small C programs such as llama2.c write it."""
