"""Computes and uploads a dataset's results from the labels that a classifier predicts."""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from truthset._kolena import formulas
from truthset._kolena.datasets.chunks import Upload, returning
from truthset._kolena.datasets.results import upload_results
from truthset._kolena.experimental.raw_inferences import (
    IGNORE_PROPERTY,
    MATCH_FIELDS,
    SETTINGS,
    Fields,
    RawInferences,
    Row,
)
from truthset._kolena.experimental.uploaded_matches import COUNTS, Pair, Pairing, UploadedMatches
from truthset_schemas.annotation.shapes import Label
from truthset_schemas.errors import require_name
from truthset_schemas.match_columns import confidence_of, label_of
from truthset_schemas.settings import validate_settings

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMN = "multilabel_classification.metrics"


def _check_label(item: Any, is_inference: bool) -> str | None:
    return None if isinstance(item, str | Label) else "is neither text nor a Label"


def _pairing(row: Row, required: Sequence[str]) -> Pairing:
    """By decreasing score, each inference takes an equal ground truth, an ignored one last."""

    def key(item: Any) -> tuple[Any, ...]:
        return label_of(item), *(getattr(item, name, None) for name in required)

    free: defaultdict[Any, deque[int]] = defaultdict(deque)
    for target in sorted(range(len(row.truths)), key=row.ignored.__getitem__):
        free[key(row.truths[target])].append(target)
    pairs, scores = [], [confidence_of(inference) or 0 for inference in row.inferences]
    for source in sorted(range(len(scores)), key=lambda source: -scores[source]):
        if not (targets := free[key(row.inferences[source])]):
            pairs.append(Pair(source, -1))
        elif not row.ignored[target := targets.popleft()]:
            pairs.append(Pair(source, target, 1.0, 1))
    missed = sorted(target for left in free.values() for target in left if not row.ignored[target])
    return Pairing(row, pairs + [Pair(-1, target) for target in missed], {})


def _merged(truth: Any, inference: Any) -> Any:
    if isinstance(truth, str) and isinstance(inference, str):
        return truth
    first, second = (
        {"label": item} if isinstance(item, str) else item.to_dict() for item in (truth, inference)
    )
    return first | second


def _metrics(pairing: Pairing) -> dict[str, Any]:
    truths, inferences, pairs = pairing.row.truths, pairing.row.inferences, pairing.pairs
    found, wrong, missed = pairing.counts
    return {
        "TP": [_merged(truths[one.target], inferences[one.source]) for one in pairs if one.score],
        "FP": [inferences[pair.source] for pair in pairs if pair.target < 0],
        "FN": [truths[pair.target] for pair in pairs if pair.source < 0],
        **dict(zip(COUNTS, pairing.counts, strict=True)),
        "is_exact_match": wrong + missed == 0,
        "Precision": formulas.precision(found, wrong),
        "Recall": formulas.recall(found, missed),
        "F1_Score": formulas.f1_score(found, wrong, missed),
        "Jaccard_Index": formulas.accuracy(found, wrong, missed, 0),
    }


@validate_settings(
    **SETTINGS, gt_ignore_property=IGNORE_PROPERTY, required_match_fields=MATCH_FIELDS
)
def upload_multilabel_classification_results(
    dataset_name: str,
    model_name: str,
    df: DataFrame,
    *,
    ground_truths_field: str = "ground_truths",
    raw_inferences_field: str = "raw_inferences",
    gt_ignore_property: str | None = None,
    batch_size: int = 10_000,
    required_match_fields: Sequence[str] | None = None,
) -> None:
    """Match a model's lists of text or of `Label` to a dataset's, and store the results.

    Every inference counts, whatever its score. The column `multilabel_classification.metrics` has
    each row's outcomes. The parameters, the evaluation and the errors are as for
    `upload_object_detection_results`.
    """
    title = f"upload_multilabel_classification_results({dataset_name!r}, {model_name!r})"
    require_name("upload_multilabel_classification_results", model_name, "model_name")
    upload, required = Upload(title, df), required_match_fields or ()
    names = ground_truths_field, raw_inferences_field, gt_ignore_property

    def rematch(row: Row, stored: Mapping[str, Any]) -> tuple[Pairing, Sequence[Any]]:
        return _pairing(row, required), [(stored[_COLUMN] or {}).get(name) for name in COUNTS]

    with returning(lambda: upload.chunks):
        raw = RawInferences(title, dataset_name, upload, Fields(*names, required, _check_label))
        pairings = {key: _pairing(row, required) for key, row in raw.rows.items()}
        frame = raw.with_columns([{_COLUMN: _metrics(pairing)} for pairing in pairings.values()])
        evaluator = functools.partial(UploadedMatches, raw=raw, pairings=pairings, rematch=rematch)
        upload_results(dataset_name, model_name, frame, _evaluator=evaluator)
