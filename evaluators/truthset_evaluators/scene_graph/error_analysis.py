"""Error analysis for scene graphs."""

from __future__ import annotations

from truthset_evaluators.error_analysis import ErrorAnalysis
from truthset_native import Bools
from truthset_schemas.columns import arrays


class SceneGraphErrorAnalysis(ErrorAnalysis):
    """Every metric of a predicate is a recall, so instances and unmatched triplets cost nothing."""

    def counted_matches(self) -> Bools:
        fields = self.results.whole.matches.fields()
        counted = arrays.is_among(fields["status"].array, "matched", "false_negative")
        kinds = fields["metrics"].fields().get("kind") if "metrics" in fields else None
        return counted if kinds is None else counted & ~arrays.is_among(kinds.array, "instance")
