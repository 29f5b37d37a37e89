"""Mistakes in turning ids back into text."""
