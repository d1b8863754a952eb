"""Tables in CSV, Parquet or JSON, as typed columns."""
