"""From out-of-fold predictions to a score and its error, for nested runs and for searches."""
