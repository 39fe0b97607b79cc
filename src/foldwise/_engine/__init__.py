"""The plan as plain data, its execution, and scoring."""
