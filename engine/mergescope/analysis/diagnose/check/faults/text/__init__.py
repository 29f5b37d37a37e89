"""Faults on the way from ordinary text to ids, and back."""
