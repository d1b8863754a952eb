"""A folder of immutable Parquet files. `docs/reference/store.md` describes the format."""
