"""Counting chunks, words and tokens over a corpus."""
