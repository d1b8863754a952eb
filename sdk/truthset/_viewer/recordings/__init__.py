"""Finds recordings, and turns them into spectrograms and audio that a browser plays."""
