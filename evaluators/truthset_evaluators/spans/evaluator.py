"""The span evaluator. It makes `Match` objects, and declares its metrics."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from truthset_evaluators.evaluator import Evaluator
from truthset_evaluators.fields import find_field
from truthset_evaluators.measures.definitions import F1, Precision, Recall, Sum
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.match import Match, SampleEvaluation, SampleResult
from truthset_schemas.results import Batch, Results

_SPAN = ("start", "end")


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
    measures = FrozenDict(
        precision=Precision(),
        recall=Recall(),
        f1=F1(),
        f1_macro=F1(average="macro"),
        support=Sum("support", lower_is_better=False, description="The number of true spans"),
    )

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

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Any]:
        """Return each class's number of true spans. The measures add its other metrics."""
        subset = Results.of(results)
        matches = subset.whole.matches.array.take(subset.whole.match_rows(subset.rows))
        names = "status", "source_label", "target_label"
        rows = zip(*(matches.field(name).to_pylist() for name in names), strict=True)
        support = Counter[Any]()
        for status, predicted, true in rows:
            if status != "ignored":
                support[predicted] += 0
                support[true] += 1
        return {label: {"support": count} for label, count in support.items() if label is not None}

    def _evaluate(self, batch: Batch) -> list[SampleResult]:
        predicted = _spans(batch.inferences, self.inference_field, "inference_field")
        true = _spans(batch.ground_truths, self.ground_truth_field, "ground_truth_field")
        return list(map(_score, predicted, true))


def _spans(objects: Any, name: str | None, option: str) -> list[list[Any]]:
    values = map(attrgetter(find_field(objects, _SPAN, name, option=option)), objects)
    lists = (value if isinstance(value, list | tuple) else [value] for value in values)
    return [[span for span in spans if span is not None] for spans in lists]


def _score(predicted: list[Any], true: list[Any]) -> SampleResult:
    predicted = sorted(predicted, key=lambda span: -(getattr(span, "score", None) or 0))
    right, predicted, true = _pair(predicted, true, lambda span: (_place(span), _label(span)))
    relabelled, predicted, true = _pair(predicted, true, _place)
    unpaired = [(span, None) for span in predicted] + [(None, span) for span in true]
    matches = [_match(*pair) for pair in (*right, *relabelled, *unpaired)]
    counted = [match for match in matches if not match.ignored]
    support = sum(match.target is not None for match in counted)
    total = support + sum(match.source is not None for match in counted)
    f1 = 2 * sum(match.score == 1 for match in counted) / total if total else None
    return SampleResult(matches, f1, {"support": support})


def _pair(
    predicted: list[Any], true: list[Any], key: Callable[[Any], Hashable]
) -> tuple[list[tuple[Any, Any]], list[Any], list[Any]]:
    """Return the pairs whose keys are equal, and the spans of each side that are left."""
    waiting, pairs, left = defaultdict(list), [], []
    for span in true:
        waiting[key(span)].append(span)
    for span in predicted:
        if equal := waiting[key(span)]:
            pairs.append((span, equal.pop(0)))
        else:
            left.append(span)
    return pairs, left, [span for spans in waiting.values() for span in spans]


def _match(source: Any, target: Any) -> Match:
    is_pair = source is not None and target is not None
    if any(getattr(span, "ignore", False) for span in (source, target)):
        return Match(source, target, is_pair, ignored=True)
    labels = {_label(source), _label(target)} - {None}  # A span with no label fits any.
    return Match(source, target, is_pair, is_pair and len(labels) < 2)


def _place(span: Any) -> Hashable:
    return getattr(span, "text_field", "text"), span.start, span.end


def _label(span: Any) -> str | None:
    label = getattr(span, "label", None)
    return None if label is None else str(getattr(label, "value", label))
