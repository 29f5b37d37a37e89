"""GGUF, llama.cpp's model file."""
