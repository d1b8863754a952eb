"""How it is scored: the evaluator's contract, affinities, matchers, and one folder for each task.

This package is private. Users import its names from `truthset`.
"""
