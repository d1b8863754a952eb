"""The four SQL views, over tables in memory or in a store."""
