"""Loads the kernels of the iterative solvers. Each solver has a self-check of its own."""

from foldwise.kernels._loader import Kernels

KERNELS = Kernels("linear")
