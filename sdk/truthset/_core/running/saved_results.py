"""Saves and reuses the sample results of an evaluator that has a `version`."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from truthset._core.results.evaluators import base_class_of, recorded_configuration
from truthset._core.running.evaluator_settings import attribute_settings
from truthset._core.running.sample_files import file_states
from truthset._core.store.folder import RESULTS
from truthset._core.store.inferences import SavedInferences
from truthset._core.store.saved_index import Place, values_at
from truthset_evaluators.code_hash import Code
from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.identity import canonical, content_key, digest
from truthset_schemas.match import SampleResult
from truthset_schemas.match_columns import FIELDS, match_records, matches_from_rows

Row = tuple[Any, Any, Any]  # A sample, its ground truth and its inference.


class SavedResults:
    """The results of finished evaluations and of an unfinished one. Open until `stack` closes.

    An evaluator's `version` attribute may have another purpose, so results of finished evaluations
    are reused only if nothing that looks like a setting has changed. Results of the unfinished
    evaluation, which `scope` names, also survive a change such as a longer timeout.
    """

    def __init__(
        self,
        stack: contextlib.ExitStack,
        root: Path,
        evaluator: Evaluator,
        version: str,
        scope: str,
    ) -> None:
        def log(saved_version: str | None, variant: str) -> SavedInferences:
            options: dict[str, Any] = {"tests": scope, "variant": variant, "folder": RESULTS}
            name = type(evaluator).__name__
            return stack.enter_context(SavedInferences(root, name, saved_version, **options))

        # This one closes last, since it keeps from `gc` the parts that the other then refers to.
        self._unfinished = log(None, version + _evaluator_hash(evaluator, strict=False))
        self._finished = log(version, _evaluator_hash(evaluator, strict=True))
        self._keys: dict[int, tuple[str, str]] = {}
        self._found: dict[int, Place] = {}

    def find(self, rows: Mapping[int, Row], *, reset: bool) -> dict[int, SampleResult]:
        """Return the saved results of some rows, by number. With `reset`, withdraw them instead."""
        keys, files = list(map(_row_key, rows.values())), file_states(list(rows.values()))
        self._keys.update(zip(rows, zip(keys, files, strict=True), strict=True))
        numbers, logs = list(rows), (self._finished, self._unfinished)
        if reset:
            for log in logs:
                log.withdraw(keys)
            return {}
        finished, unfinished = (
            {numbers[at]: place for at, place in log.index.locate(keys, files).items()}
            for log in logs
        )
        self._found |= unfinished | finished
        resumed = {number: unfinished[number] for number in unfinished.keys() - finished.keys()}
        for number, saved in sorted(values_at(self._finished.root, resumed).items()):
            self._unfinished.add((*self._keys[number], saved), number)  # For `finish` to keep.
        return self.load(rows)

    def load(self, rows: Mapping[int, Row]) -> dict[int, SampleResult]:
        """Return those results of some rows that `find` has found."""
        places = {number: self._found[number] for number in rows if number in self._found}
        return {
            number: SampleResult(
                matches_from_rows(saved["matches"], *rows[number][1:]),
                saved["score"],
                saved["metrics"],
            )
            for number, saved in sorted(values_at(self._finished.root, places).items())
        }

    def add(self, number: int, row: Row, result: SampleResult) -> None:
        """Save the result of a row that was passed to `find`."""
        records = match_records(row[1], row[2], result.matches)
        matches = [dict(zip(FIELDS, record, strict=True)) for record in records]
        saved = {"score": result.score, "metrics": result.metrics, "matches": matches}
        self._unfinished.add((*self._keys[number], saved), number)

    def flush(self) -> None:
        self._unfinished.flush()

    def finish(self) -> None:
        """Keep the results permanently. Call it once their evaluation is stored."""
        self.flush()
        for number, place in self._unfinished.places.items():
            self._finished.add((*self._keys[number], Place(*place)))
        self._finished.flush()
        self._unfinished.discard()


def _row_key(row: Row) -> str:
    return digest(canonical([content_key(row[0]), row[1].to_dict(), row[2].to_dict()]), 32)


def _evaluator_hash(evaluator: Evaluator, *, strict: bool) -> str:
    """A hash of its configuration, its code, and the attributes that scoring does not assign."""
    settings = sorted(attribute_settings(evaluator, vars(evaluator), strict=strict).items())
    code = Code(evaluator, "__init__", "evaluate_sample", base=base_class_of(evaluator)).hash(
        constants=strict
    )
    return digest(ascii([canonical(recorded_configuration(evaluator)), settings, code]))
