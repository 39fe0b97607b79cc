"""Text vectorisers: documents are tokenised once, and n-grams are counted as integers."""
