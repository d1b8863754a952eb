"""Error analysis for scene graphs."""

from __future__ import annotations

from truthset_evaluators.error_analysis import ErrorAnalysis
from truthset_native import Bools
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.results import Results


class SceneGraphErrorAnalysis(ErrorAnalysis):
    """Every metric of a predicate is a recall, so instances and unmatched triplets cost nothing.

    A true triplet is found only if it is among the top `k`.
    """

    def __init__(self, results: Results, k: int) -> None:
        super().__init__(results)
        self._k = k

    def true_positives(self) -> Bools:
        is_correct, ranks = super().true_positives(), self._metric("rank")
        if ranks is None:
            return is_correct
        return is_correct & ~(arrays.to_numpy(ranks.array, 0) > self._k)

    def counted_matches(self) -> Bools:
        statuses, kinds = self.results.whole.matches.fields()["status"], self._metric("kind")
        counted = arrays.is_among(statuses.array, "matched", "false_negative")
        return counted if kinds is None else counted & ~arrays.is_among(kinds.array, "instance")

    def _metric(self, name: str) -> Column | None:
        fields = self.results.whole.matches.fields()
        return fields["metrics"].fields().get(name) if "metrics" in fields else None
