"""Turns a spec into the tables and steps that the kernels run."""
