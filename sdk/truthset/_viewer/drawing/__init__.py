"""Turns a sample into things to draw, going by the types of its annotations."""
