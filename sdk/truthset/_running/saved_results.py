"""The sample results of an evaluator that has a `version`, saved as they come and reused."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from truthset._results.evaluators import recorded_configuration
from truthset._running.sample_files import file_states
from truthset._store.folder import RESULTS
from truthset._store.inferences import SavedInferences
from truthset_evaluators.code_hash import code_hash
from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.declarations import is_built_in
from truthset_schemas.identity import canonical, content_key, digest
from truthset_schemas.match import SampleResult
from truthset_schemas.match_columns import FIELDS, match_records, matches_from_rows

Row = tuple[Any, Any, Any]  # A sample, its ground truth and its inference.


class SavedResults:
    """Use `log` as a context around whatever adds to them."""

    def __init__(self, root: Path, evaluator: Evaluator, version: str) -> None:
        # `version` may be an attribute with another purpose, so it is not trusted alone.
        variant = digest(
            ascii([_settings(evaluator), code_hash(evaluator, "__init__", "evaluate_sample")])
        )
        self.log = SavedInferences(
            root, type(evaluator).__name__, version, variant=variant, folder=RESULTS
        )
        self._keys: dict[int, tuple[str, str]] = {}

    def find(self, rows: Mapping[int, Row], *, reset: bool) -> dict[int, SampleResult]:
        """The saved results of some rows, by number. With `reset`, they are withdrawn instead."""
        keys, files = list(map(_key, rows.values())), file_states(list(rows.values()))
        self._keys.update(zip(rows, zip(keys, files, strict=True), strict=True))
        if reset:
            self.log.withdraw(keys)
            return {}
        found = zip(rows.items(), self.log.find(keys, files), strict=True)
        return {
            number: SampleResult(
                matches_from_rows(saved["matches"], truth, inference),
                saved["score"],
                saved["metrics"],
            )
            for (number, (_, truth, inference)), saved in found
            if saved is not None
        }

    def add(self, number: int, row: Row, result: SampleResult) -> None:
        """Save the result of a row that `find` has been given."""
        records = match_records(row[1], row[2], result.matches)
        matches = [dict(zip(FIELDS, record, strict=True)) for record in records]
        saved = {"score": result.score, "metrics": result.metrics, "matches": matches}
        self.log.add((*self._keys[number], saved))


def _key(row: Row) -> str:
    return digest(canonical([content_key(row[0]), row[1].to_dict(), row[2].to_dict()]), 32)


def _settings(evaluator: Evaluator) -> Sequence[Any]:
    """Its configuration, and the attributes that look like settings too.

    Whole numbers and flags are often counters or state. They count only if the configuration lacks
    one of the constructor's arguments.
    """
    configuration = recorded_configuration(evaluator)
    is_complete = inspect.signature(type(evaluator)).parameters.keys() <= configuration.keys()
    own = _attributes(evaluator, (str, float) if is_complete else (str, float, int))
    held = [
        (name, code_hash(value) if inspect.isroutine(value) else _attributes(value, (str, float)))
        for name, value in sorted(vars(evaluator).items())
    ]
    return [canonical(configuration), own, [one for one in held if one[1]]]


def _attributes(owner: object, kinds: tuple[type, ...]) -> list[tuple[str, Any]]:
    classes = [cls for cls in reversed(type(owner).__mro__) if not is_built_in(cls)]
    holders = (getattr(holder, "__dict__", {}) for holder in (*classes, owner))
    found = {name: value for holder in holders for name, value in holder.items()}
    return sorted(
        (name, value)
        for name, value in found.items()
        if isinstance(value, kinds) and not name.startswith("__") and name != "score_metric"
    )
