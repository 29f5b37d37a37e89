"""Runs the pipeline one step at a time, and records what each step did."""
