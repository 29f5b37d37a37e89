"""Vocabularies in which each character is a token."""
