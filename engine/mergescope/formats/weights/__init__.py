"""Reads a model's embeddings from GGUF or safetensors files, a block of rows at a time."""
