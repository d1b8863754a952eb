"""Import these from `truthset_schemas.data_object`."""

from truthset_schemas.data_object import Extensible as Extensible
