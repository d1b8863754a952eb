"""Import these from `truthset_schemas.sound.clips`."""

from truthset_schemas.sound.clips import Feature as Feature
from truthset_schemas.sound.clips import PredictedTag as PredictedTag
from truthset_schemas.sound.clips import Tag as Tag
from truthset_schemas.sound.clips import Term as Term
from truthset_schemas.sound.clips import class_key as class_key
from truthset_schemas.sound.clips import short_key as short_key
