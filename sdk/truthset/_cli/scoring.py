"""What the commands under `truthset evaluate` share."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import truthset as ts
from truthset._cli.report import build_report, print_report
from truthset._io.progress import Activity
from truthset._io.terminal import printable
from truthset_schemas.errors import InputError

if TYPE_CHECKING:
    from truthset import Evaluation, Evaluator, Predictions, Store, TestCase


@dataclass(frozen=True)
class Output:
    """Where an evaluation goes, and what is printed of it."""

    store: Path | None
    no_store: bool
    where: str | None
    by: list[str] | None
    plots: bool
    as_json: bool

    def evaluate(
        self,
        read: Callable[[], tuple[TestCase[Any, Any], Predictions[Any]]],
        evaluator: Evaluator,
        **options: Any,
    ) -> None:
        """The whole evaluation is stored, and only once its slices have proved valid.

        An evaluator with a version needs the store sooner, for the results that it saves.
        """
        from truthset._core.results.evaluators import version_of

        store = None if self.no_store else ts.Store(self.store)
        early = None if version_of(evaluator) is None else store
        with contextlib.redirect_stdout(sys.stderr):  # What users' code prints is no result.
            with Activity("reading"):
                case, predictions = read()
            evaluation = ts.evaluate(predictions, case, evaluator, store=early, **options)
        self.report(evaluation, store, is_stored=early is not None)

    def report(self, evaluation: Evaluation, store: Store | None, *, is_stored: bool) -> None:
        """Print an evaluation, and store it unless that is done."""
        report = build_report(evaluation, self.where, self.by, plots=self.plots)
        if store is not None and not is_stored:
            with Activity("storing"):
                store.add(evaluation)
            report["tests_version"] = evaluation.tests_version
        print_report(report, evaluation, plots=self.plots, as_json=self.as_json)
        if store is not None and not self.as_json:
            sys.stdout.flush()
            print(printable(f"stored as {evaluation.id} in {store.path}"), file=sys.stderr)


def numbers(option: str, text: str | None, kind: Callable[[str], Any] = float) -> Any:
    """The numbers in an option's value."""
    if text is None:
        return None
    try:
        return [kind(part) for part in text.strip("[]() ").replace(",", " ").split()]
    except ValueError:
        wanted = "whole numbers" if kind is int else "numbers"
        raise InputError(
            f"{option} cannot be {text!r}: it takes {wanted} with commas between"
        ) from None


def class_names(text: str | None) -> Any:
    """What `--classes` gives: a file, or names with commas between."""
    from truthset._io.class_lists import from_lines

    if text is None:
        return None
    is_list = "," in text or not re.search(r"/|\.\w+$", text)
    return from_lines(text.split(",")) if is_list and not os.path.exists(text) else Path(text)
