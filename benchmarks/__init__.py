"""Side-by-side timings. Run a module with ``python -m benchmarks.<name>``."""
