"""The functions that Numba compiles. Only the compiler imports them."""
