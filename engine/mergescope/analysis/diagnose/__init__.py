"""Finds, explains and repairs mismatches between tokenizers."""
