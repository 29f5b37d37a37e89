"""Faults in a chat template, found by rendering it."""
