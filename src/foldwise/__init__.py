"""Model selection with scikit-learn's scores, many times sooner."""
