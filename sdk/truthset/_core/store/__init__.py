"""A folder of immutable Parquet files. `docs/store.md` describes the format."""
