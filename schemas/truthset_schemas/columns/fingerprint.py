"""Import these from `truthset_schemas.columns.column`."""

from truthset_schemas.columns.column import fingerprint as fingerprint
