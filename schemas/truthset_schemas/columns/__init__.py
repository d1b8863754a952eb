"""The Arrow form of data objects."""
