"""pandas tables whose cells hold annotations and other objects, in the files of `kolena.io`."""

from truthset._kolena.frames import (
    dataframe_from_csv,
    dataframe_from_json,
    dataframe_from_parquet,
    dataframe_to_csv,
    dataframe_to_parquet,
)

__all__ = [
    "dataframe_from_csv",
    "dataframe_from_json",
    "dataframe_from_parquet",
    "dataframe_to_csv",
    "dataframe_to_parquet",
]
