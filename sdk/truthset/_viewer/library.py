"""The store as the viewer holds it: open evaluations, and the slices last looked at."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from markupsafe import Markup

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.store.store import Store
from truthset._viewer import user_sql
from truthset._viewer.comparing import Duel
from truthset._viewer.facets import Value, facets_of
from truthset._viewer.gallery import Gallery
from truthset._viewer.media import Roots
from truthset._viewer.panels import Panels
from truthset._viewer.sandbox import Sandbox
from truthset._viewer.selection import Selection
from truthset.analysis._measuring import rows_of
from truthset_schemas.classes import short_name
from truthset_schemas.errors import InputError, NotFoundError, StoreError, listed

_MOST_OPEN, _MOST_SLICES = 4, 8


class FilterError(InputError):
    """The filter is at fault, and not the rest of the request."""


def _opened_with(store: Store, reference: str, evaluator: object) -> Evaluation:
    """An evaluation, with the user's evaluator if that is what scored it."""
    evaluation = store.evaluation(reference)
    name = getattr(evaluator, "__name__", type(evaluator).__name__)
    if evaluator is None or name != short_name(run_of(evaluation)[0].info.evaluator):
        return evaluation
    return store.evaluation(evaluation.id, evaluator=evaluator)


class Opened:
    """One evaluation."""

    def __init__(self, evaluation: Evaluation, library: Library) -> None:
        self.evaluation = evaluation
        self.gallery = Gallery(evaluation, library.roots)
        self._library = library
        self.sliced = functools.lru_cache(_MOST_SLICES)(self._sliced)
        self.slow_panel = functools.lru_cache(8 * _MOST_SLICES)(self._slow_panel)
        self.against = functools.lru_cache(_MOST_SLICES)(self._against)

    @cached_property
    def facets(self) -> dict[str, list[Value]]:
        """The fields to filter by with a click."""
        return facets_of(self.evaluation)

    def link(self, row: int, number: int) -> str:
        """Where the media of a sample's numbered subject are served."""
        return f"/evaluations/{self.evaluation.id}/samples/{row}/media/{number}"

    def _sliced(self, selection: Selection) -> Evaluation:
        part = self.evaluation
        if selection.case is not None:
            if selection.case not in part.cases:
                raise NotFoundError(
                    f"there is no test case {selection.case!r}: there are {listed(part.cases)}"
                )
            part = part.cases[selection.case]
        if selection.where is None:
            return part
        try:
            rows = self._library.filters.run(
                user_sql.filtering, self._library.store.path, part.id, selection.where
            )
        except InputError as error:
            raise FilterError(str(error)) from None
        return Evaluation(part._run, np.intersect1d(rows, rows_of(part)), part._case)

    def _slow_panel(self, name: str, selection: Selection) -> Markup:
        if selection.baseline is not None:
            return self.against(selection.baseline, selection.slice).verdict()
        panel: Markup = getattr(Panels(self.sliced(selection.slice), selection), name)()
        return panel

    def _against(self, baseline: str, selection: Selection) -> Duel:
        if selection == Selection():
            return Duel.of(self._library.open(baseline).evaluation, self.evaluation)
        return self.against(baseline, Selection()).within(self.sliced(selection))


class Library:
    """Everything that requests share. Filters and queries wait in different lines."""

    def __init__(
        self,
        store: Store,
        media: Sequence[Path] = (),
        evaluator: object = None,
        seconds: float = 10,
    ) -> None:
        self.store, self.roots = store, Roots(store.path, media)
        self.filters, self.queries = Sandbox(seconds), Sandbox(seconds)
        self._evaluator, self._lock = evaluator, threading.Lock()
        self._open = functools.lru_cache(_MOST_OPEN)(self._opened)

    def open(self, reference: str) -> Opened:
        """An evaluation, by any name that the store knows it by."""
        with self._lock:
            return self._open(self.store.evaluation(reference).id)

    def damaged(self) -> list[str]:
        """Why each evaluation that the store leaves out of its list is left out."""
        reasons = []
        for one in self.store._ids():
            try:
                self.store._run(one)
            except StoreError as error:
                reasons.append(f"evaluation {one} is left out, because {error}")
        return reasons

    def close(self) -> None:
        """End the processes that run SQL."""
        self.filters.close()
        self.queries.close()

    def _opened(self, evaluation_id: str) -> Opened:
        opened = Opened(_opened_with(self.store, evaluation_id, self._evaluator), self)
        threading.Thread(target=self._get_ready, args=(evaluation_id,), daemon=True).start()
        return opened

    def _get_ready(self, evaluation_id: str) -> None:
        """Have the sandbox read the samples while the user is still looking at the page."""
        with contextlib.suppress(InputError):
            self.filters.run(user_sql.filtering, self.store.path, evaluation_id, "true")
