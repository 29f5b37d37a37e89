"""Faults in a model's files as such: what cannot be loaded, and what one file says against another."""
