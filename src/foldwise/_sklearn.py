"""Everything that foldwise takes from scikit-learn's private modules."""
