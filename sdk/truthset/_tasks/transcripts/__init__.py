"""Transcripts, from lines of text or tables."""
