"""How much a file may hold. Each limit is far above real use, and `docs/files.md` states them."""

from __future__ import annotations

from truthset_schemas.errors import InputError

MOST_BYTES = 2**31 - 2**10  # Of text, or of an array that is unpacked.
MOST_GROWTH = 500  # Of a large gzip file. Only a run of one or two bytes packs so well.
MOST_MARKUP_BYTES = {"XML": 2**26, "YAML": 2**22}  # Their parsers make an object of every value.
MOST_VALUES = 400_000_000
MOST_COLUMNS = 100_000
MOST_ALIASES = 50
DEEPEST = 32
FARTHEST = 1e100  # Of a box's corner. The areas of larger ones could overflow.


def require_within(source: object, count: int, limit: int, what: str) -> None:
    """Refuse a file that has more of something than its limit."""
    if count > limit:
        raise InputError(f"{source}: it has more than {limit:,} {what}, which is the limit")
