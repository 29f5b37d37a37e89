"""The vocabulary text of the RWKV World models."""
