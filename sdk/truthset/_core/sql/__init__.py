"""The SQL views, over tables in memory or in a store."""
