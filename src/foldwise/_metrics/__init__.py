"""What is known of each metric, and formulas that score many models at once."""
