"""The validated samples that one process has been given."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from truthset._io.batches import BatchReader, uncollate
from truthset_schemas.composite import check_mirror
from truthset_schemas.errors import InputError, UsageError, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.identity import content_key
from truthset_schemas.plain import INT_LIMIT, plain_dict
from truthset_schemas.sample import GroundTruth, Inference, TestSample

NO_IDS, BY_CONTENT = "without ids", "with samples that have no id"


class Entry(NamedTuple):
    """One sample, and where it was given. `row` is the reader's, or None if that left it out."""

    id: int | str | None
    sample: TestSample | Mapping[str, Any]  # The user's own, or else its metadata.
    row: Any
    batch: int
    position: int

    @property
    def place(self) -> str:
        return f"row {self.position} of batch {self.batch}"


class Form(NamedTuple):
    """What all the batches of an evaluation must have in common."""

    are_objects: bool
    values: str
    identity: str

    def __str__(self) -> str:
        return f"{self.values}, {self.identity}"


class Batches:
    """Grows by whole batches, so one that is refused changes nothing."""

    def __init__(self, reader: BatchReader) -> None:
        self.entries: list[Entry] = []
        self.form: Form | None = None
        self.largest = 0
        self._reader = reader
        self._indexes: dict[str, int] = {}  # The first entry that has each id.
        self._scored = 0

    def mark_scored(self) -> None:
        """Note that `compute` has counted the entries so far."""
        self._scored = len(self.entries)

    def reader_for(self, are_objects: bool) -> BatchReader:
        """The task's reader, or the one for users' own types."""
        reader = self._reader
        return BatchReader(reader.evaluator, reader.classes) if are_objects else reader

    def add(
        self, number: int, predictions: Any, targets: Any, ids: Any, metadata: Any, samples: Any
    ) -> None:
        """Validate a batch and keep it. The arguments are those of `Accumulator.update`."""
        predictions, targets, ids, metadata, samples = (
            list(given) if isinstance(given, Iterator) else given
            for given in (predictions, targets, ids, metadata, samples)
        )
        are_objects = _holds_objects(predictions) or _holds_objects(targets)
        reader = self.reader_for(are_objects)
        rows = reader.read(predictions, targets)
        if not rows:
            return
        owners = _samples_or_metadata(samples, metadata, len(rows))
        ids = reader.read_ids(targets) if ids is None else ids
        keys, identity = _identify(ids, None if samples is None else owners, len(rows))
        entries = [
            Entry(key, owner, row, number, position)
            for position, (key, owner, row) in enumerate(zip(keys, owners, rows, strict=True))
        ]
        form = self.form
        for entry in (entry for entry in entries if entry.row is not None):
            own = Form(are_objects, reader.describe(entry.row), identity)
            form = form or own
            if own != form:
                raise InputError(f"row {entry.position} has {own}, but earlier rows have {form}")
            if are_objects and isinstance(entry.sample, TestSample):
                for side in entry.row:
                    check_mirror(entry.sample, side)
        self._indexes |= self._new_ids(entries, reader)
        self.entries += entries
        self.form, self.largest = form, max(self.largest, len(rows))

    def _new_ids(self, entries: Sequence[Entry], reader: BatchReader) -> dict[str, int]:
        new: dict[str, int] = {}
        count = len(self.entries)
        for index, entry in enumerate(entries, count):
            if entry.id is None:
                continue
            first = self._indexes.get(str(entry.id))
            first = new.setdefault(str(entry.id), index) if first is None else first
            if first < self._scored:
                raise InputError(
                    f"row {entry.position} has the id {entry.id!r}, which compute has already "
                    "counted: call reset before the next epoch"
                )
            if first != index:
                other = self.entries[first] if first < count else entries[first - count]
                require_same_sample(reader, entry, other, f"row {entry.position} and {other.place}")
        return new


def require_same_sample(reader: BatchReader, one: Entry, other: Entry, places: str) -> None:
    """Refuse two entries with one id, unless they have the same ground truth."""
    rows = [entry.row for entry in (one, other) if entry.row is not None]
    truths = list(reader.join(rows)[1]) if len(rows) == 2 else []
    if len(rows) == 1 or truths[:1] != truths[1:]:
        raise InputError(
            f"{places} both have the id {one.id!r}, but their targets differ: pass ids that are "
            "unique across the whole dataset"
        )


def _holds_objects(given: Any) -> bool:
    is_list = isinstance(given, list | tuple)
    return is_list and any(isinstance(item, Inference | GroundTruth) for item in given[:1])


def _refuse_ambiguous_lists(name: str, value: Any, count: int) -> None:
    """torch's default collation turns each sample's list into a list of tensors over the batch."""
    if isinstance(value, Mapping):
        for key, part in value.items():
            _refuse_ambiguous_lists(f"{name}[{key!r}]", part, count)
    elif isinstance(value, list | tuple) and len(value) == count:
        shapes = {tuple(item.shape[:1]) if hasattr(item, "detach") else None for item in value}
        if shapes == {(count,)}:
            raise InputError(
                f"{name} is {count} tensors of {count} items, so either could be the samples. "
                "Stack them so that the samples come first: with dim=1 after the default collation"
            )


def _samples_or_metadata(samples: Any, metadata: Any, count: int) -> list[Any]:
    if samples is not None:
        if metadata is not None:
            raise UsageError("give samples or metadata, not both: a sample holds its own metadata")
        items = uncollate("samples", samples, count)
        for row, item in enumerate(items):
            if not isinstance(item, TestSample):
                raise UsageError(f"samples[{row}] cannot be {shown(item)}: it takes a TestSample")
        return items
    if count > 1:
        _refuse_ambiguous_lists("metadata", metadata, count)
    items = [FrozenDict()] * count if metadata is None else uncollate("metadata", metadata, count)
    for row, item in enumerate(items if metadata is not None else ()):
        try:
            if not isinstance(item, Mapping):
                raise InputError(f"it takes a dict, not {shown(item)}")
            items[row] = plain_dict(item)
        except InputError as error:
            raise InputError(f"metadata[{row}]: {error}") from None
    return items


def _identify(ids: Any, samples: Sequence[Any] | None, count: int) -> tuple[list[Any], str]:
    """Each sample's id, and in words how they are identified."""
    suffix = "" if samples is None else " and samples"
    if ids is not None:
        given = uncollate("ids", _as_python(ids), count)
        return [_as_id(row, value) for row, value in enumerate(given)], f"with ids{suffix}"
    if samples is None:
        return [None] * count, NO_IDS
    stated = [getattr(sample, "id", None) for sample in samples]
    if None in stated:  # As in a test case.
        return list(map(content_key, samples)), BY_CONTENT
    return [key if type(key) is int else str(key) for key in stated], f"with ids{suffix}"


def _as_python(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _as_id(row: int, given: Any) -> int | str:
    value = _as_python(given)
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    if isinstance(value, str) or (type(value) is int and -INT_LIMIT <= value < INT_LIMIT):
        return value
    raise InputError(
        f"the id of row {row} cannot be {shown(given)}: pass an integer or text for each, as ids"
    )
