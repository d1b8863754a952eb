"""What is evaluated: data objects, annotations, matches, test cases, and their Arrow form.

This package is private. Users import its names from `truthset`.
"""
