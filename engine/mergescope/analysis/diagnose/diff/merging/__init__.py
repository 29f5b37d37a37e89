"""Differences in the merge stage."""
