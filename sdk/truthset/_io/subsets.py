"""Lets a reader of predictions take, for a subset, files that cover more or all of its case."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from truthset._io.joining import MissingSamplesError
from truthset_schemas.case_content import Whole, are_row_numbers
from truthset_schemas.cases import TestCase, case_from_content, content_of
from truthset_schemas.columns.column import fingerprint
from truthset_schemas.errors import InputError
from truthset_schemas.models import (
    PredictionContent,
    Predictions,
    predicted_content,
    predictions_from_content,
)
from truthset_schemas.provenance import ReaderChoice

F = TypeVar("F", bound=Callable[..., Any])
_Read = Callable[[TestCase[Any, Any]], Predictions[Any]]
_Cut = Callable[[TestCase[Any, Any]], TestCase[Any, Any]]

_CUT: ContextVar[_Cut | None] = ContextVar("cut", default=None)


@contextlib.contextmanager
def cutting_cases(cut: _Cut | None) -> Iterator[None]:
    """Have readers read for `cut(case)`, where a task's own command passes them the case."""
    token = _CUT.set(cut)
    try:
        yield
    finally:
        _CUT.reset(token)


def reads_for_subsets(read: F) -> F:
    """Decorate `read(files, case, ...)`, so that a subset takes the predictions of its whole case.

    The files are read for that case, so that they are checked and understood as they would be
    there, and the subset's are kept. Files that cover less of it are read for what they cover.
    """

    @functools.wraps(read)
    def read_subset(*args: Any, **options: Any) -> Any:
        case = args[1] if len(args) > 1 else options.get("case")
        if not isinstance(case, TestCase):
            return read(*args, **options)

        def read_for(other: TestCase[Any, Any]) -> Any:
            with cutting_cases(None):  # One reader may call another.
                if len(args) > 1:
                    return read(args[0], other, *args[2:], **options)
                return read(*args, **options | {"case": other})

        return _read_subset(read_for, cut(case) if (cut := _CUT.get()) else case)

    return cast(F, read_subset)


def _read_subset(read: _Read, case: TestCase[Any, Any]) -> Predictions[Any]:
    if (whole := content_of(case).whole) is None:
        return read(case)
    alone = case_from_content(case.name, replace(content_of(case), whole=None), case.labels)
    try:
        predictions = _read_whole(read, case, whole)
    except InputError as error:
        try:
            return read(alone)
        except InputError as other:
            cause = f". Read for {case.name!r} alone: {other}" * (str(other) != str(error))
            raise InputError(f"{error}{cause}") from None
    content = predicted_content(predictions)
    if content.provenance.warnings:  # They may be only about the other samples.
        with contextlib.suppress(InputError):
            own = predicted_content(read(alone))
            is_quieter = len(own.provenance.warnings) < len(content.provenance.warnings)
            if is_quieter and fingerprint(own.inferences) == fingerprint(content.inferences):
                return predictions_from_content(predictions.name, own)
    return predictions


def _read_whole(read: _Read, case: TestCase[Any, Any], whole: Whole) -> Predictions[Any]:
    try:
        predictions = read(case_from_content(whole.name, whole.content, case.labels))
    except MissingSamplesError as error:
        ids = list(whole.content.sample_ids)
        if are_row_numbers(ids) and list(error.missing) == ids[-len(error.missing) :]:
            raise  # Any of its rows may be the ones that were lost.
        absent = set(error.missing).difference(case.sample_ids)
        rows = np.flatnonzero([key not in absent for key in ids])
        whole = Whole(whole.name, whole.content.take(rows))
        predictions = read(case_from_content(whole.name, whole.content, case.labels))
    content = predicted_content(predictions)
    kept = f"{len(case):,} of the {len(predictions):,} that were read for {whole.name!r}"
    choices = (*content.provenance.choices, ReaderChoice("samples", kept, assumed=False))
    inferences = content.inferences.take(whole.rows_of(case.sample_ids))
    origin = replace(content.provenance, choices=choices)
    return predictions_from_content(
        predictions.name, PredictionContent(inferences, case.sample_ids, origin)
    )
