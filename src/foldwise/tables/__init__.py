"""From a file to a typed data frame."""
