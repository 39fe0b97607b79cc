"""Numba kernels for the SVM and tree rules, and the code that compiles, caches and loads them."""
