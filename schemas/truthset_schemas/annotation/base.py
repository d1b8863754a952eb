"""Import these from `truthset_schemas.annotation.shapes`."""

from truthset_schemas.annotation.shapes import Region as Region
