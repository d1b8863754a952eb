"""The span evaluator. It makes `Match` objects, and declares its metrics."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from truthset_evaluators.evaluator import Evaluator
from truthset_evaluators.fields import find_field
from truthset_evaluators.measures.definitions import F1, Precision, Recall, Sum
from truthset_schemas.errors import InputError
from truthset_schemas.match import Match, SampleEvaluation, SampleResult
from truthset_schemas.results import Batch, BatchResult, Results

_LIKE_A_LABEL = ("type", "tag", "category", "kind", "entity", "entity_type", "class_name")


class _Span(NamedTuple):
    """What is compared of a user's `item`."""

    item: Any = None
    place: Any = None
    label: str | None = None
    score: float = 0
    ignore: bool = False


class SpanEvaluator(Evaluator):
    """Precision, recall and F1 of entities, or of any other spans of a text.

    A prediction is right if a true span has the same `start`, `end` and `label`. With only another
    label, the two are paired with a score of 0. Spans may nest or overlap. Each sample's score is
    its F1.

    Parameters
    ----------
    ground_truth_field, inference_field
        The field to score, dotted if it is nested. Needed only if several hold objects with a
        `start` and an `end`, such as `TextSegment`.
    """

    task = "spans"
    score_metric = "f1"
    measures = {  # noqa: RUF012
        "precision": Precision(),
        "recall": Recall(),
        "f1": F1(),
        "f1_macro": F1(average="macro"),
        "support": Sum("support", lower_is_better=False, description="The number of true spans"),
    }

    def __init__(
        self, *, ground_truth_field: str | None = None, inference_field: str | None = None
    ) -> None:
        self.ground_truth_field, self.inference_field = ground_truth_field, inference_field

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Match one sample's spans."""
        return self._evaluate(Batch.from_sample(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Match the spans of many samples."""
        return self._evaluate(batch)

    def for_parts(self, batch: Batch) -> Evaluator:
        """Return this evaluator, since each sample is scored on its own."""
        return self

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Any]:
        """Return each class's number of true spans. The measures add its other metrics."""
        subset = Results.of(results)
        fields, kept = subset.whole.matches.fields(), subset.whole.match_rows(subset.rows)
        names = "status", "source_label", "target_label"
        rows = zip(*(fields[name].array.take(kept).to_pylist() for name in names), strict=True)
        pairs = [labels for status, *labels in rows if status != "ignored"]
        support = Counter(true for _, true in pairs)
        classes = sorted({label for labels in pairs for label in labels} - {None})
        return {label: {"support": support[label]} for label in classes}

    def _evaluate(self, batch: Batch) -> BatchResult:
        predicted = _spans(batch.inferences, self.inference_field, "inference_field")
        true = _spans(batch.ground_truths, self.ground_truth_field, "ground_truth_field")
        unlabelled = [span.item for own in predicted + true for span in own if span.label is None]
        warnings = [
            f"{type(item).__name__} has a `{name}` but no `label`, so classes are not compared"
            for item in {type(item): item for item in unlabelled}.values()
            for name in _LIKE_A_LABEL
            if hasattr(item, name)
        ]
        return BatchResult.of(batch, list(map(_score, predicted, true)), warnings=warnings)


def _spans(objects: Any, name: str | None, option: str) -> list[list[_Span]]:
    _, values = find_field(objects, ("start", "end"), name, option=option)
    lists = (value if isinstance(value, list | tuple) else [value] for value in values)
    return [[_span(item) for item in items if item is not None] for items in lists]


def _span(item: Any) -> _Span:
    """An item that only wraps a span may leave any attribute to it."""
    parts = (getattr(item, field.name) for field in dataclasses.fields(item))
    inner = item if hasattr(item, "end") else next((p for p in parts if hasattr(p, "end")), None)
    field, start, end, label, score, ignore = (
        getattr(item, name, getattr(inner, name, None))
        for name in ("text_field", "start", "end", "label", "score", "ignore")
    )
    if None in (start, end):
        raise InputError(f"{item!r:.200} needs a start and an end, to be scored as a span")
    label = None if label is None else str(getattr(label, "value", label))
    return _Span(item, (field or "text", start, end), label, score or 0, bool(ignore))


def _score(predicted: list[_Span], true: list[_Span]) -> SampleResult:
    waiting, matches = defaultdict(list), []
    for span in sorted(true, key=lambda span: span.ignore):
        waiting[span.place].append(span)
    left = sorted(predicted, key=lambda span: -span.score)
    for any_class in (False, True):  # Spans of the right class choose first.
        spans, left = left, []
        for span in spans:
            if fits := [one for one in waiting[span.place] if any_class or one.label == span.label]:
                waiting[span.place].remove(fits[0])
                matches.append(_match(span, fits[0]))
            else:
                left.append(span)
    matches += [_match(span, _Span()) for span in left]
    matches += [_match(_Span(), span) for spans in waiting.values() for span in spans]
    support = sum(not span.ignore for span in true)
    total = support + sum(match.source is not None and not match.ignored for match in matches)
    f1 = 2 * sum(match.score == 1 for match in matches) / total if total else None
    return SampleResult(matches, f1, {"support": support})


def _match(source: _Span, target: _Span) -> Match:
    is_pair, labels = source.place == target.place, (source.label, target.label)
    if is_pair:  # A span with no label takes its partner's.
        labels = source.label or target.label, target.label or source.label
    score = None if target.ignore else is_pair and labels[0] == labels[1]
    return Match(source.item, target.item, is_pair, score, ignored=target.ignore, labels=labels)
