"""The models that a study compares, and the time that each may take."""
