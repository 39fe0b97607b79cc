"""`nested_cv`, `compare` and their results: scores that hold on new data."""
