"""Import these from `truthset_schemas.declarations`."""

from truthset_schemas.declarations import FieldType as FieldType
