"""Class labels and scores, in arrays or in tables."""
