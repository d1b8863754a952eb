"""Replaced by `table`."""

from truthset._io.tables.table import table_of as table_of
