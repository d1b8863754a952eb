"""Runs a model and an evaluator over test cases."""
