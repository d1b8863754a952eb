"""Import these from `truthset_schemas.annotation.masks`."""

from truthset_schemas.annotation.masks import as_class_array as as_class_array
