"""Data structures that kernels look things up in."""
