"""From a table and a target to a comparison: task, splits, preprocessing, families, checks."""
