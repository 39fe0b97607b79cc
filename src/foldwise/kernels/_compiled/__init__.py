"""What the compiled code of all kernels shares. Only the compiler imports it, and Numba."""
