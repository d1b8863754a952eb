"""The sample results of an evaluator that has a `version`, saved as they come and reused."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from truthset._core.results.evaluators import recorded_configuration
from truthset._core.running.sample_files import file_states
from truthset._core.store.folder import RESULTS
from truthset._core.store.inferences import SavedInferences
from truthset_evaluators.code_hash import SCALARS, Code, described
from truthset_evaluators.evaluator import Evaluator, as_setting
from truthset_schemas.identity import canonical, content_key, digest
from truthset_schemas.match import SampleResult
from truthset_schemas.match_columns import FIELDS, match_records, matches_from_rows

Row = tuple[Any, Any, Any]  # A sample, its ground truth and its inference.


class SavedResults:
    """Two logs, which last as long as `stack`.

    `version` may be an attribute with another purpose. So the results of finished evaluations are
    reused only if nothing that looks like a setting has changed. Those of an unfinished one, which
    `scope` names, also survive a change such as a longer timeout.
    """

    def __init__(
        self,
        stack: contextlib.ExitStack,
        root: Path,
        evaluator: Evaluator,
        version: str,
        scope: str,
    ) -> None:
        def log(kept_as: str | None, variant: str) -> SavedInferences:
            options: dict[str, Any] = {"tests": scope, "variant": variant, "folder": RESULTS}
            name = type(evaluator).__name__
            return stack.enter_context(SavedInferences(root, name, kept_as, **options))

        self._finished = log(version, _identity(evaluator, strict=True))
        self._unfinished = log(None, version + _identity(evaluator, strict=False))
        self._keys: dict[int, tuple[str, str]] = {}
        self._new: dict[int, Any] = {}

    def find(self, rows: Mapping[int, Row], *, reset: bool) -> dict[int, SampleResult]:
        """The saved results of some rows, by number. With `reset`, they are withdrawn instead."""
        keys, files = list(map(_key, rows.values())), file_states(list(rows.values()))
        self._keys.update(zip(rows, zip(keys, files, strict=True), strict=True))
        logs, found = (self._finished, self._unfinished), {}
        if reset:
            for log in logs:
                log.withdraw(keys)
            return {}
        for number, old, new in zip(rows, *(log.find(keys, files) for log in logs), strict=True):
            if old is None and new is not None:
                self._new[number] = new
            if saved := old or new:
                matches = matches_from_rows(saved["matches"], *rows[number][1:])
                found[number] = SampleResult(matches, saved["score"], saved["metrics"])
        return found

    def add(self, number: int, row: Row, result: SampleResult) -> None:
        """Save the result of a row that `find` has been given."""
        records = match_records(row[1], row[2], result.matches)
        matches = [dict(zip(FIELDS, record, strict=True)) for record in records]
        self._new[number] = {"score": result.score, "metrics": result.metrics, "matches": matches}
        self._unfinished.add((*self._keys[number], self._new[number]))

    def flush(self) -> None:
        """Save what is waiting."""
        self._unfinished.flush()

    def finish(self) -> None:
        """Keep the results for good, now that their evaluation is stored."""
        for number, saved in self._new.items():
            self._finished.add((*self._keys[number], saved))
        self._finished.flush()
        self._unfinished.discard()


def _key(row: Row) -> str:
    return digest(canonical([content_key(row[0]), row[1].to_dict(), row[2].to_dict()]), 32)


def _identity(evaluator: Evaluator, *, strict: bool) -> str:
    """A hash of its configuration, its code, and the attributes that scoring does not assign."""
    configuration = recorded_configuration(evaluator)
    has_hidden_arguments = bool(
        inspect.signature(type(evaluator)).parameters.keys() - configuration
    )
    state = Code(evaluator, "evaluate_sample").assigned
    within = (str, float) if strict else (str,)  # A client's whole numbers are often counters.

    def setting(value: Any) -> Any:
        if isinstance(value, SCALARS):
            return value if strict or has_hidden_arguments or isinstance(value, str) else None
        if isinstance(value, list | tuple | set | frozenset | dict):
            return as_setting(value) if strict and has_hidden_arguments else None
        if callable(value):
            return described(value, within)
        held = getattr(value, "__dict__", {}).items()
        return sorted((name, one) for name, one in held if isinstance(one, within))

    attributes = {name: setting(one) for name, one in vars(evaluator).items() if name not in state}
    settings = sorted((name, one) for name, one in attributes.items() if one not in (None, []))
    code = Code(evaluator, "__init__", "evaluate_sample").hash(constants=strict)
    return digest(ascii([canonical(configuration), settings, code]))
