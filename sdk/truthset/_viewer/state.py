"""The viewer's state: the store, and caches of open evaluations and their slices."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from markupsafe import Markup

from truthset._core.results.evaluation import Evaluation
from truthset._core.store.store import Store
from truthset._viewer import user_sql
from truthset._viewer.changed_samples import ChangedSamples
from truthset._viewer.comparing import PairedEvaluations
from truthset._viewer.facets import Chip, FacetValue, chips_of, find_facets
from truthset._viewer.gallery import Gallery
from truthset._viewer.media import MediaRoots
from truthset._viewer.own_evaluator import open_with
from truthset._viewer.panels import Panels
from truthset._viewer.sandbox import Sandbox
from truthset._viewer.selection import Focus, Selection
from truthset.analysis._metrics import rows_of
from truthset_native import Bools
from truthset_schemas.errors import InputError, NotFoundError, StoreError, listed

_MAX_OPEN, _MAX_SLICES = 4, 8


class FilterError(InputError):
    """The filter is invalid, but the rest of the request is fine."""


class OpenEvaluation:
    """An evaluation, with caches of its recent slices, panels and comparisons."""

    def __init__(self, evaluation: Evaluation, state: ViewerState) -> None:
        self.evaluation = evaluation
        self.gallery = Gallery(evaluation, state.roots, f"/evaluations/{evaluation.id}/samples")
        self._state = state
        self.sliced = functools.lru_cache(_MAX_SLICES)(self._sliced)
        self.slow_panel = functools.lru_cache(8 * _MAX_SLICES)(self._slow_panel)
        self.against = functools.lru_cache(_MAX_SLICES)(self._against)
        self._changed = functools.lru_cache(_MAX_SLICES)(self._find_changed)

    @cached_property
    def _facets(self) -> dict[str, list[FacetValue]]:
        return find_facets(self.evaluation)

    def chips(self, selection: Selection) -> dict[str, list[Chip]]:
        """Return the chips of each field."""

        @functools.cache
        def rows_in(other: Selection) -> Bools:
            try:
                part = self.sliced(other.slice)
            except FilterError:  # One condition may be valid only where another holds.
                part = self.sliced(selection.slice)
            return np.isin(np.arange(len(self.evaluation)), rows_of(part))

        return {name: chips_of(values, selection, rows_in) for name, values in self._facets.items()}

    def changed(self, baseline: str, selection: Selection) -> ChangedSamples:
        """Return the samples of a slice that have changed since a baseline."""
        return self._changed(baseline, selection.slice, selection.focus, selection.order)

    def _find_changed(
        self, baseline: str, part: Selection, focus: Focus | None, order: str | None
    ) -> ChangedSamples:
        pairs, before = self.against(baseline, part).pairs, self._state.open(baseline).gallery
        return ChangedSamples(pairs, before, self.gallery, focus, order)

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
            rows = self._state.filters.run(
                user_sql.prepare_filter, self._state.store.path, part.id, selection.where
            )
        except InputError as error:
            raise FilterError(str(error)) from None
        return Evaluation(part._run, np.intersect1d(rows, rows_of(part)), part._case)

    def _slow_panel(self, name: str, selection: Selection) -> Markup:
        if selection.baseline is not None:
            return self.against(selection.baseline, selection.slice).verdict(selection)
        panel: Markup = getattr(Panels(self.sliced(selection.slice), selection), name)()
        return panel

    def _against(self, baseline: str, selection: Selection) -> PairedEvaluations:
        if selection == Selection():
            return PairedEvaluations.pair(self._state.open(baseline).evaluation, self.evaluation)
        return self.against(baseline, Selection()).within(self.sliced(selection))


class ViewerState:
    """The state that requests share. Filters and queries run in separate sandboxes."""

    def __init__(
        self,
        store: Store,
        media: Sequence[Path] = (),
        evaluator: object = None,
        seconds: float = 10,
    ) -> None:
        self.store, self.roots = store, MediaRoots(store.path, media)
        self.filters, self.queries = Sandbox(seconds), Sandbox(seconds)
        self._evaluator, self._lock = evaluator, threading.Lock()
        self._open = functools.lru_cache(_MAX_OPEN)(self._load)

    def open(self, reference: str) -> OpenEvaluation:
        """Open an evaluation by any reference that the store accepts."""
        with self._lock:
            return self._open(self.store.evaluation(reference).id)

    def damaged(self) -> list[str]:
        """Return a message for each evaluation that cannot be read."""
        reasons = []
        for evaluation_id in self.store._ids():
            try:
                self.store._run(evaluation_id)
            except StoreError as error:
                reasons.append(f"evaluation {evaluation_id} is left out, because {error}")
        return reasons

    def close(self) -> None:
        """Stop the processes that run SQL."""
        self.filters.close()
        self.queries.close()

    def _load(self, evaluation_id: str) -> OpenEvaluation:
        opened = OpenEvaluation(open_with(self.store._run(evaluation_id), self._evaluator), self)
        threading.Thread(target=self._warm_up, args=(evaluation_id,), daemon=True).start()
        return opened

    def _warm_up(self, evaluation_id: str) -> None:
        """Load the samples in the sandbox, so that the first filter is fast."""
        with contextlib.suppress(InputError):
            self.filters.run(user_sql.prepare_filter, self.store.path, evaluation_id, "true")
