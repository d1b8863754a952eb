"""The local viewer, the one-file report, and tables for notebooks."""
