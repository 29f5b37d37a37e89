"""Benchmarks. `python -m benchmarks --help` runs the engine's; docs/speed.md has the method and the figures."""
