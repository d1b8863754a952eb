"""Stores the matches behind uploaded results, so that they have metrics for any slice and class."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from truthset._kolena.datasets.cells import Form
from truthset._kolena.datasets.uploaded import UploadedResults
from truthset._kolena.experimental.raw_inferences import RawInferences, Row
from truthset_evaluators.error_analysis import HIGHEST_DROPPED
from truthset_evaluators.measures.definitions import F1, Mean, Precision, Quantile, Recall, Sum
from truthset_evaluators.ratios import share
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed, shown
from truthset_schemas.match_columns import MatchColumns, confidence_of, label_of
from truthset_schemas.results import Batch, BatchResult

COUNTS = "count_TP", "count_FP", "count_FN"


class Pair(NamedTuple):
    """A match, as positions in a `Row`, where -1 is none. A pair of different labels scores 0."""

    source: int
    target: int
    affinity: float = 0.0
    score: float | None = None


@dataclass(frozen=True)
class Pairing:
    """A datapoint's matches, apart from its ignored ground truths, and further sample metrics."""

    row: Row
    pairs: list[Pair]
    metrics: Mapping[str, Any]

    @property
    def counts(self) -> tuple[int, int, int]:
        """The true positives, false positives and false negatives."""
        found = sum(pair.score == 1 for pair in self.pairs)
        sources = sum(pair.source >= 0 for pair in self.pairs)
        return found, sources - found, sum(pair.target >= 0 for pair in self.pairs) - found


# From a row and its stored results to its pairing, and the counts that those results have.
Rematch = Callable[[Row, Mapping[str, Any]], tuple[Pairing, Sequence[Any]]]


class UploadedMatches(UploadedResults):
    """Has the new rows' pairings, and makes those of the rows that earlier uploads gave."""

    score_metric = "f1"
    measures = {  # noqa: RUF012
        "precision": Precision(),
        "recall": Recall(),
        "f1": F1(),
        "precision_macro": Precision(average="macro"),
        "recall_macro": Recall(average="macro"),
        "f1_macro": F1(average="macro"),
        "true_positives": Sum("count_TP", lower_is_better=False),
        "false_positives": Sum("count_FP", lower_is_better=True),
        "false_negatives": Sum("count_FN", lower_is_better=True),
        "exact_match": Mean("is_exact_match", lower_is_better=False),
    }

    def __init__(
        self,
        config: dict[str, Any] | None,
        forms: Sequence[Form],
        *,
        raw: RawInferences,
        pairings: Mapping[str, Pairing],
        rematch: Rematch,
    ) -> None:
        super().__init__(config, forms)
        self._raw, self._pairings, self._rematch = raw, pairings, rematch
        self._fields = {form["name"]: form["field"] for form in forms}

    def required_configuration(self) -> Mapping[str, Any]:
        """The settings that change the matches, but are not in Kolena's eval config."""
        fields = self._raw.fields
        settings = {
            "ground_truths_field": fields.ground_truths,
            "gt_ignore_property": fields.ignore_property,
            "required_match_fields": list(fields.required),
        }
        return {name: value for name, value in settings.items() if value}

    def evaluate_batch(self, batch: Batch) -> BatchResult:
        pairings, warnings = self._pairings_of(batch)
        matches = [
            one.pairs + [Pair(-1, at) for at, flag in enumerate(one.row.ignored) if flag]
            for one in pairings
        ]
        counts = [pairing.counts for pairing in pairings]
        results = BatchResult.from_arrays(
            batch,
            scores=[
                share(2 * found, 2 * found + wrong + missed) for found, wrong, missed in counts
            ],
            matches=self._columns([pairing.row for pairing in pairings], matches),
            match_counts=list(map(len, matches)),
            warnings=warnings,
        )
        # The dict of multi-label results repeats these metrics, with 0 where they are undefined.
        given, names = super().evaluate_batch(batch).metrics, set(map(str, self._fields))
        # Unlike `from_arrays`, this keeps a metric that is None, which the viewer looks for.
        results.metrics = Column.of(
            [
                {name: value for name, value in row.items() if name in names}
                | dict(zip(COUNTS, count, strict=True))
                | {"is_exact_match": not any(count[1:]), **pairing.metrics}
                for row, count, pairing in zip(given, counts, pairings, strict=True)
            ]
        )
        return results

    def _pairings_of(self, batch: Batch) -> tuple[list[Pairing], list[str]]:
        raw, pairings, changed = self._raw, [], []
        for position, key in enumerate(batch.sample_ids):
            if key in self._pairings:
                pairings.append(self._pairings[key])
                continue
            inference = batch.inferences[position]
            stored = {name: getattr(inference, field) for name, field in self._fields.items()}
            truths = getattr(batch.ground_truths[position], raw.truths_field)
            try:
                row = raw.fields.row(truths, stored[raw.fields.raw_inferences])
                pairing, counts = self._rematch(row, stored)
            except InputError as error:
                raise InputError(
                    f"{raw.title}: the result that an earlier upload gave for {shown(key)} cannot "
                    f"be matched, so give a row for it too: {error}"
                ) from None
            pairings.append(pairing)
            changed += [key] * (tuple(counts) != pairing.counts)
        warnings = list(raw.unscored(batch.sample_ids))
        if changed:
            warnings.append(
                f"the uploaded columns of {counted(len(changed), 'datapoint')} were computed with "
                f"other ground truths or settings than their matches and metrics: "
                f"{listed(changed, 3)}"
            )
        return pairings, warnings

    def _columns(self, rows: Sequence[Row], matches: Sequence[Sequence[Pair]]) -> MatchColumns:
        flat = [(row, pair) for row, pairs in zip(rows, matches, strict=True) for pair in pairs]
        sources = [row.inferences[pair.source] if pair.source >= 0 else None for row, pair in flat]
        targets = [row.truths[pair.target] if pair.target >= 0 else None for row, pair in flat]
        # With labels on one side only, a class would have hits and no misses, or no false alarms.
        has_labels = all(item is None or label_of(item) is not None for item in sources + targets)
        return MatchColumns(
            affinity=[pair.affinity for _, pair in flat],
            score=[pair.score for _, pair in flat],
            confidence=list(map(confidence_of, sources)),
            ignored=[pair.target >= 0 and row.ignored[pair.target] for row, pair in flat],
            source_field=self._fields[self._raw.fields.raw_inferences],
            source_index=[pair.source for _, pair in flat],
            source_label=list(map(label_of, sources)) if has_labels else None,
            target_field=self._raw.truths_field,
            target_index=[pair.target for _, pair in flat],
            target_label=list(map(label_of, targets)) if has_labels else None,
        )


class UploadedDetections(UploadedMatches):
    """Matches that were cut at confidence thresholds."""

    measures = {HIGHEST_DROPPED: Quantile(HIGHEST_DROPPED, 1)}  # noqa: RUF012

    def _pairings_of(self, batch: Batch) -> tuple[list[Pairing], list[str]]:
        pairings, warnings = super()._pairings_of(batch)
        earlier = len(pairings) - len(self._pairings)
        if earlier and self.configuration["threshold_strategy"] == "F1-Optimal":
            warnings.append(
                f"the thresholds of {counted(earlier, 'datapoint')} were fitted in an earlier "
                "upload, so the F1 may be higher than one threshold for each label gives. Upload "
                "all rows in one call, which takes an iterator of chunks"
            )
        return pairings, warnings
