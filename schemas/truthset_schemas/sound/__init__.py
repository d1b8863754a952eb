"""Recordings, and the sounds that are annotated or predicted in them."""
