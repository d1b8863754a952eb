"""Reads tables into a user's own types."""
