"""Reads bulk JSON records into columns, without a Python object for each value."""
