"""Reads JSON into columns, without a Python object for each value."""
