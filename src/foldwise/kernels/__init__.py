"""Numba code, arrays in and arrays out, and the means to load it and spread it over cores."""
