"""Finds a leaderboard's numbers: in manifests, in stored metrics, or by slicing."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from truthset._core.results.aggregator import MissingEvaluatorError, are_close
from truthset._core.results.evaluation import Evaluation
from truthset._core.store.evaluations import StoredRun
from truthset._core.store.references import check_filters
from truthset._io.progress import Activity
from truthset._io.values import as_text
from truthset.analysis._boards import Board, Family, Member
from truthset.analysis._bootstrap import Bootstrap
from truthset.analysis._intervals import estimate_metrics
from truthset.analysis._metrics import (
    SCORE,
    UnknownMetricError,
    metric_names,
    metric_value,
    resolve_metric,
)
from truthset_evaluators.evaluator import Evaluator
from truthset_evaluators.resampling import MetricKey
from truthset_schemas.classes import short_name
from truthset_schemas.errors import (
    InputError,
    StoreError,
    TruthsetError,
    UsageError,
    counted,
    listed,
)


class Value(NamedTuple):
    """An evaluation's number on a board, and the ends of its interval if that was asked for."""

    member: Member
    samples: int
    value: float | None
    low: float | None = None
    high: float | None = None
    ids: int | None = None  # A hash of the samples' ids, where joined metadata may choose them.


Slices = dict[str | None, list[Value]]


class Measuring:
    """What to measure, with the arguments of `Store.leaderboard`. `notes` collects warnings."""

    def __init__(
        self,
        bootstrap: Bootstrap | None,
        *,
        metric: str | None = None,
        label: str | None = None,
        where: str | None = None,
        by: str | None = None,
        evaluator: object = None,
        progress: bool = True,
    ) -> None:
        check_filters(metric=metric)
        self._metric, self._label = metric, None if label is None else str(label)
        self._where, self._by, self._evaluator = where, by, evaluator
        self._bootstrap, self._progress = bootstrap, progress
        self.is_sliced = where is not None or by is not None
        self.notes: list[str] = []

    def families(self, groups: Sequence[list[StoredRun]], required: str = "") -> list[Family]:
        """Look the metric up in each group of runs. Raise if none, or not `required`, has it."""
        families, failures = [], []
        if self._evaluator is not None and not any(self._is_given(runs[-1]) for runs in groups):
            used = dict.fromkeys(short_name(runs[-1].info.evaluator) for runs in groups)
            raise UsageError(
                f"no evaluation to rank was scored by {_name_of(self._evaluator)!r}, only by "
                f"{listed(used)}"
            )
        for runs in groups:
            try:
                families.append(self._family(runs))
            except (UnknownMetricError, UsageError, StoreError) as error:
                if any(run.info.id == required for run in runs):
                    raise
                failures.append((runs, error))
        if not families:
            raise failures[0][1]
        ranked = {(family.example.tests, family.example.task) for family in families}
        for runs, failure in failures:
            info = runs[-1].info
            # That another task has other metrics goes without saying.
            if (info.tests, info.task) in ranked or not isinstance(failure, UnknownMetricError):
                self._leave_out(runs, failure)
        return families

    def values(self, picked: Mapping[Board, Sequence[Member]]) -> dict[Board, Slices]:
        """Return the values of each slice of each board that has any."""
        stored = {board: picked[board] for board in picked if self._is_stored(board)}
        found: dict[Board, Slices] = {
            board: {None: values} for board, values in self._stored(stored)
        }
        found |= self._computed({b: picked[b] for b in picked if b not in stored}, bool(stored))
        kept: dict[Board, Slices] = {}
        for board in picked:
            # A workflow's suite and its cases each have metrics of their own.
            is_workflow = board.members[0].run.info.workflow is not None
            for text, values in found.get(board, {}).items():
                if any(v.value is not None if is_workflow else v.samples for v in values):
                    kept.setdefault(board, {})[text] = values
        if not kept:
            groups = (values for slices in found.values() for values in slices.values())
            is_empty = self._where and not any(v.samples for values in groups for v in values)
            problem = f"satisfies {self._where}" if is_empty else "gives the metric a value"
            raise InputError(f"no sample of the evaluations to rank {problem}")
        return kept

    def _is_given(self, run: StoredRun) -> bool:
        return has_scored(self._evaluator, run)

    def _open(self, run: StoredRun) -> Evaluation:
        return run.evaluation(self._evaluator if self._is_given(run) else None)

    def _key(self, example: Evaluation) -> MetricKey:
        return resolve_metric(example, self._metric, self._label)

    def _filtered(self, whole: Evaluation, where: str) -> Evaluation:
        return whole.where(where)

    def _split(self, part: Evaluation, by: str) -> Mapping[Any, Evaluation]:
        return part.by(by)

    def _family(self, runs: list[StoredRun]) -> Family:
        """Go by the latest run, or else by the latest that has the class or the custom metric."""

        def family_of(run: StoredRun) -> Family:
            example = self._open(run)
            return Family(runs, example, self._key(example))

        try:
            return family_of(runs[-1])
        except (UnknownMetricError, StoreError) as error:
            may_differ = runs[-1].info.aggregation.overrides or self._label is not None
            if len(runs) == 1 or not (may_differ or isinstance(error, StoreError)):
                raise
            wanted = {"name": self._metric} if self._label is None else {"label": self._label}
            rows = self._scan(runs, **{column: text for column, text in wanted.items() if text})
            ids = {row[0] for row in rows}
            return family_of(next((run for run in reversed(runs) if run.info.id in ids), runs[-1]))

    def _scan(self, runs: Iterable[StoredRun], **wanted: str | None) -> list[Any]:
        """Return the run, test case and value of the stored metrics with some `name` or `label`.

        The view `metrics` would take twice as long, since it parses the layouts of every run.
        """
        from truthset._core.sql.engine import connect, translated_errors
        from truthset._core.sql.quoting import literal
        from truthset._core.store.sources import _scan

        paths = []
        for run in runs:
            try:
                paths.append(run.entry.path("metrics"))
            except StoreError as error:
                self._leave_out([run], error)
        if not paths:
            return []
        conditions = [
            f"{column} IS NULL" if text is None else f"{column} = {literal(text)}"
            for column, text in wanted.items()
        ]
        query = f"SELECT evaluation_id, test_case, value FROM {_scan(paths)} WHERE "
        with translated_errors(), connect() as connection:
            return connection.execute(query + " AND ".join(["true", *conditions])).fetchall()

    def _leave_out(self, runs: Sequence[StoredRun], error: Exception) -> None:
        which = (
            counted(len(runs), "evaluation") if len(runs) > 1 else f"evaluation {runs[0].info.id}"
        )
        self.notes.append(f"{which} on {runs[-1].info.tests!r} cannot be ranked: {error}")

    def _is_stored(self, board: Board) -> bool:
        _, example, key = board.family
        if self.is_sliced or self._bootstrap or self._is_given(board.members[0].run):
            return False
        is_tabled = key.name in metric_names(example, key.label)
        return is_tabled or all(_is_headline(board, member) for member in board.members)

    def _stored(
        self, picked: Mapping[Board, Sequence[Member]]
    ) -> Iterator[tuple[Board, list[Value]]]:
        wanted: dict[MetricKey, dict[str, StoredRun]] = defaultdict(dict)
        for board, members in picked.items():
            for member in members:
                if not _is_headline(board, member) and _in_manifest(board, member) is None:
                    wanted[board.family.key][member.run.info.id] = member.run
        stored = {
            (key, evaluation_id, case): value
            for key, runs in wanted.items()
            for evaluation_id, case, value in self._scan(runs.values(), **key._asdict())
        }
        for board, members in picked.items():
            key, values = board.family.key, []
            for member in members:
                run, case = member
                is_headline = _is_headline(board, member)
                value = run.score if is_headline else _in_manifest(board, member)
                if value is None and not is_headline:
                    value = stored.get(
                        (key, run.info.id, case if run.info.is_suite else board.tests)
                    )
                counts = (part.sample_count for part in run.info.cases if part.name == case)
                values.append(Value(member, next(counts, run.info.sample_count), value))
            yield board, values

    def _computed(
        self, picked: Mapping[Board, Sequence[Member]], has_others: bool
    ) -> dict[Board, Slices]:
        """A board that cannot be sliced is left out. With joined metadata, only such runs are."""
        joined = {board for board in picked if any(_is_joined(run) for run, _ in picked[board])}
        found, unsliced = self._measure_all(picked, joined)
        failures: dict[Board, TruthsetError] = {}
        for board, errors in unsliced.items():
            if board in joined and found[board]:
                for run, failure in errors.items():
                    self._leave_out([run], failure)
            else:
                failures[board] = next(iter(errors.values()))
        for board in joined:
            found[board] = {
                text: self._on_same_samples(values) for text, values in found[board].items()
            }
        if failures and len(failures) == len(picked) and not has_others:
            raise next(iter(failures.values()))
        for board, failure in failures.items():
            self._leave_out([member.run for member in picked[board]], failure)
        return {board: slices for board, slices in found.items() if board not in failures}

    def _measure_all(
        self, picked: Mapping[Board, Sequence[Member]], joined: Collection[Board]
    ) -> tuple[dict[Board, Slices], dict[Board, dict[StoredRun, TruthsetError]]]:
        """Open each run once. Return the values, and the errors of runs that cannot be sliced."""
        by_run: dict[StoredRun, list[tuple[Board, Member]]] = defaultdict(list)
        for board, members in picked.items():
            for member in members:
                by_run[member.run].append((board, member))
        found: dict[Board, Slices] = {board: defaultdict(list) for board in picked}
        unsliced: dict[Board, dict[StoredRun, TruthsetError]] = defaultdict(dict)
        with Activity("ranking", len(by_run), shown=self._progress and bool(by_run)) as activity:
            for run, places in activity.counting(by_run.items()):
                # Runs with joined metadata have fields of their own, so each of those is tried.
                places = [one for one in places if one[0] in joined or one[0] not in unsliced]
                if not places:
                    continue
                try:
                    for board, text, value in list(self._measured(run, places, joined)):
                        found[board][text].append(value)
                except StoreError as error:
                    self._leave_out([run], error)
                except (InputError, MissingEvaluatorError) as error:
                    for board, _ in places:
                        unsliced[board][run] = error
        return found, unsliced

    def _on_same_samples(self, values: list[Value]) -> list[Value]:
        """Keep the values whose slice has the samples that it has in the latest run."""
        latest = max(values, key=lambda value: value.member.run.info.created_at)
        if others := [value.member.run for value in values if value.ids != latest.ids]:
            cause = (
                f"joined metadata gives a slice other samples than in {latest.member.run.info.id}"
            )
            self._leave_out(others, InputError(cause))
        return [value for value in values if value.ids == latest.ids]

    def _measured(
        self, run: StoredRun, places: Sequence[tuple[Board, Member]], joined: Collection[Board]
    ) -> Iterator[tuple[Board, str | None, Value]]:
        whole = self._open(run)
        whole = whole if self._where is None else self._filtered(whole, self._where)
        for board, member in places:
            part, key = whole if member.case is None else whole.cases[member.case], board.family.key
            pieces = {None: part} if self._by is None else self._split(part, self._by)
            for name, piece in pieces.items():
                ids = _ids_hash(piece) if board in joined else None
                value = Value(member, len(piece), metric_value(piece, key), ids=ids)
                if self._bootstrap is not None and value.value is not None:
                    (estimate,) = estimate_metrics(piece, [key], self._bootstrap)
                    self.notes += [estimate.warning] if estimate.warning else []
                    # A workflow's suite may have a metric of its own under a case metric's name.
                    if are_close(estimate.value, value.value):
                        value = value._replace(low=estimate.low, high=estimate.high)
                yield board, None if name is None else as_text(name), value


def _in_manifest(board: Board, member: Member) -> float | None:
    key, metrics = board.family.key, member.run.entry.manifest.get("metrics", {})
    return metrics.get(key.name) if member.case is None and key.label is None else None


def _is_joined(run: StoredRun) -> bool:
    return any(choice.source == "metadata" for choice in run.info.reader_choices)


def _ids_hash(part: Evaluation) -> int:
    ids = part._results.whole.batch.sample_ids
    return hash(frozenset(ids[row] for row in part._results.rows.tolist()))


def has_scored(evaluator: object, run: StoredRun) -> bool:
    """Whether a run was scored by this evaluator's class or function, going by its name."""
    names = run.info.evaluator, short_name(run.info.evaluator)
    return evaluator is not None and _name_of(evaluator) in names


def _name_of(evaluator: Any) -> str:
    """Return the name under which an evaluator's runs are stored. A workflow's may set its own."""
    if callable(getattr(evaluator, "display_name", None)) and not isinstance(evaluator, Evaluator):
        return str(evaluator.display_name())
    given = evaluator.func if isinstance(evaluator, functools.partial) else evaluator
    return str(getattr(given, "__name__", type(given).__name__))


def _is_headline(board: Board, member: Member) -> bool:
    """Whether the value is the run's score, which its manifest has."""
    info, (_, example, (name, label)) = member.run.info, board.family
    if member.case is not None or label is not None or info.workflow is not None:
        return False
    if info.score_metric is None:
        return name == SCORE and name not in metric_names(example)
    return name == info.score_metric
