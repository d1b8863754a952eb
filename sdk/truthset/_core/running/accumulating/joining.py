"""Joins the batches of all ranks into a test case and predictions, counting each sample once."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from truthset._core.running.accumulating.batches import (
    BY_CONTENT,
    NO_IDS,
    Entry,
    Form,
    require_same_sample,
)
from truthset._io.batches import BatchReader
from truthset_schemas.cases import CaseContent
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, UsageError, counted, listed
from truthset_schemas.frozen import FrozenDict, FrozenList
from truthset_schemas.models import PredictionContent
from truthset_schemas.provenance import Provenance, ReaderChoice
from truthset_schemas.sample import Metadata, TestSample

Notes = list[ReaderChoice | str]


@dataclass(frozen=True)
class BatchSample(TestSample):
    """A sample of a training loop, by its id or its number from 0."""

    id: int | str
    metadata: Metadata = field(default_factory=FrozenDict)


class Shard(NamedTuple):
    """What one rank contributes. `revision` changes whenever its entries do."""

    entries: Sequence[Entry]
    form: Form | None
    largest_batch: int
    settings: Mapping[str, Any]
    revision: int


def common_form(shards: Sequence[Shard]) -> Form:
    """Return the form of the batches. Raises if there are none, or the ranks disagree."""
    for rank, shard in enumerate(shards):
        for name, value in {**shards[0].settings, **shard.settings}.items():
            if shard.settings.get(name) != value or shards[0].settings.get(name) != value:
                raise UsageError(
                    f"the accumulators of rank 0 and rank {rank} differ in {name}: make them "
                    "alike, and call their compute in the same order on every rank"
                )
    forms = {shard.form: rank for rank, shard in enumerate(shards) if shard.form}
    if not forms:
        is_given = any(shard.entries for shard in shards)
        advice = "every sample was left out" if is_given else "call update first"
        raise InputError(f"there is nothing to score: {advice}")
    if len(forms) > 1:
        raise InputError(", but ".join(f"rank {rank} has {form}" for form, rank in forms.items()))
    return next(iter(forms))


def join_shards(
    shards: Sequence[Shard], form: Form, reader: BatchReader
) -> tuple[CaseContent, PredictionContent]:
    """Return the ground truth and the predictions, with what was assumed in their provenance."""
    # Taking the ranks in turn undoes a DistributedSampler, and the order breaks ties in ranking.
    turns = itertools.zip_longest(*(shard.entries for shard in shards))
    ranked = [(rank, entry) for turn in turns for rank, entry in enumerate(turn) if entry]
    if form.identity == NO_IDS:
        entries = [entry._replace(id=number) for number, (_, entry) in enumerate(ranked)]
        notes = _padding_notes(shards)
    else:
        entries, notes = _without_repeats(ranked, shards, reader)
        if form.identity != BY_CONTENT:
            entries.sort(key=lambda entry: (isinstance(entry.id, str), entry.id))
    kept = [entry for entry in entries if entry.row is not None]
    if left_out := len(entries) - len(kept):
        notes.append(ReaderChoice("left out", counted(left_out, "sample"), assumed=False))
    inferences, truths, reader_notes = reader.join([entry.row for entry in kept])
    ids = FrozenList(str(entry.id) for entry in kept)
    return (
        CaseContent(ids, _samples(kept), _as_column(truths), _provenance(notes)),
        PredictionContent(_as_column(inferences), None, _provenance(reader_notes)),
    )


def _padding_notes(shards: Sequence[Shard]) -> Notes:
    if len(shards) == 1:
        return []
    notes: Notes = [ReaderChoice("padding", "none, so every sample of every rank counts", "ids")]
    if len({len(shard.entries) for shard in shards}) == 1:
        notes.append(
            f"each of the {len(shards)} ranks has {counted(len(shards[0].entries), 'sample')}, so "
            "a sampler may have repeated some to make them even, and those count twice. Pass ids "
            "to update to count each once"
        )
    return notes


def _without_repeats(
    ranked: Sequence[tuple[int, Entry]], shards: Sequence[Shard], reader: BatchReader
) -> tuple[list[Entry], Notes]:
    firsts: dict[str, tuple[int, Entry]] = {}
    repeats = []
    for rank, entry in ranked:
        first_rank, first = firsts.setdefault(str(entry.id), (rank, entry))
        if first is not entry:
            repeats.append(entry.id)
        if first_rank != rank:  # `update` has compared those of one rank.
            places = f"{first.place} on rank {first_rank} and {entry.place} on rank {rank}"
            require_same_sample(reader, entry, first, places)
    notes: Notes = []
    if repeats:
        value = f"{counted(len(repeats), 'sample')} with a repeated id left out"
        notes.append(ReaderChoice("padding", value, assumed=False))
    # A sampler pads by less than one batch on every rank, and one process needs no padding.
    limit = len(shards) * max(shard.largest_batch for shard in shards) if len(shards) > 1 else 1
    if len(repeats) >= limit:
        notes.append(
            f"{counted(len(repeats), 'sample')} repeated an earlier id, which is more than a "
            f"sampler's padding explains. Only the first of each counts: {listed(repeats)}"
        )
    return [entry for _, entry in firsts.values()], notes


def _samples(entries: Sequence[Entry]) -> Column:
    samples = Column.of([entry.sample for entry in entries])
    if isinstance(entries[0].sample, TestSample):
        return samples
    ids = Column.of([entry.id for entry in entries])
    return build.objects(BatchSample, {"id": ids, "metadata": samples})


def _as_column(values: Sequence[Any]) -> Column:
    return values if isinstance(values, Column) else Column.of(list(values))


def _provenance(notes: Sequence[ReaderChoice | str]) -> Provenance:
    return Provenance(
        warnings=tuple(note for note in notes if isinstance(note, str)),
        choices=tuple(note for note in notes if not isinstance(note, str)),
    )
