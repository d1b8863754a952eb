"""Spans of text, from CoNLL columns or tables."""
