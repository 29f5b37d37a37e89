"""Numba kernels: free functions over flat arrays."""
