"""Which candidates share which work: one rule per estimator family."""
