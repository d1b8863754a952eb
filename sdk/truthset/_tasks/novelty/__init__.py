"""The files of DARPA SAIL-ON: tests, and the results that agents post."""
