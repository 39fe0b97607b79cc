"""What a worker does with one task: cut the rows, fit and score."""
