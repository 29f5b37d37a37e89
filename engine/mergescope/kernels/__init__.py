"""Numba kernels: free functions over flat arrays. docs/engine.md explains them, and how to write one."""
