"""Faults in special tokens: their ids, their roles, and where they are added or stop a model."""
