"""Sorts stored evaluations into boards, within which a metric means the same for all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.store.entry import Entry
from truthset._core.store.evaluations import StoredRun
from truthset.analysis._metrics import metric_names
from truthset.analysis._pairing import CUSTOM_CODE, definition_of
from truthset_evaluators.resampling import MetricKey
from truthset_schemas.classes import short_name
from truthset_schemas.columns.column import fingerprint
from truthset_schemas.errors import listed, option


class Family(NamedTuple):
    """Runs that were set up identically, oldest first. `example` is one of them, opened."""

    runs: Sequence[StoredRun]
    example: Evaluation
    key: MetricKey


class Member(NamedTuple):
    """A run on a board, and the name of its case unless the board ranks the whole run."""

    run: StoredRun
    case: str | None


class Trait(NamedTuple):
    """Something that a board's evaluations share, and the same in words."""

    value: Any
    text: str


@dataclass(eq=False)
class Board:
    """The evaluations on one test case or suite that may be ranked together, oldest first."""

    tests: str
    is_suite: bool
    traits: dict[str, Trait]
    family: Family
    members: list[Member] = field(default_factory=list)

    def has_traits(self, traits: dict[str, Trait]) -> bool:
        return self.traits.keys() == traits.keys() and all(
            trait.value == traits[name].value for name, trait in self.traits.items()
        )


def group_by_setup(runs: Sequence[StoredRun]) -> list[list[StoredRun]]:
    """Group identically set up runs by their manifests, so that slower work is done once a group.

    The group with the latest run comes first.
    """
    buckets: dict[object, list[tuple[object, list[StoredRun]]]] = defaultdict(list)
    groups = []
    for run in reversed(runs):
        info = run.info
        names = info.tests, info.is_suite, info.task, info.evaluator, info.evaluator_version
        bucket = buckets[(*names, info.score_metric, info.failed and info.id, *run.case_ids)]
        settings = info.configuration, info.unrecorded_settings
        setup = *settings, info.aggregation, run.entry.manifest["cases"]
        group = next((group for other, group in bucket if other == setup), None)
        if group is None:
            bucket.append((setup, group := []))
            groups.append(group)
        group.append(run)
    return [group[::-1] for group in groups]


def make_boards(families: Sequence[Family], tests: str | None, *, is_sliced: bool) -> list[Board]:
    """Return a board for each suite and case, or for `tests` and its cases, in the given order."""
    contents = _content_ids(families, is_sliced)
    boards: list[Board] = []
    by_place: dict[tuple[str, bool], list[Board]] = defaultdict(list)
    for family in families:
        shared = dict(_scoring_traits(family))
        info = family.runs[-1].info
        cases = [case.name for case in info.cases] if info.is_suite else []
        for case in (None, *cases) if tests in (None, info.tests) else (tests,):
            place = (info.tests, info.is_suite) if case is None else (case, False)
            traits = shared | dict(_sample_traits(family, case, contents))
            board = next((other for other in by_place[place] if other.has_traits(traits)), None)
            if board is None:
                boards.append(board := Board(*place, traits, family))
                by_place[place].append(board)
            board.members += [Member(run, case) for run in family.runs]
    for board in boards:
        board.members.sort(key=lambda member: (member.run.info.created_at, member.run.info.id))
    return boards


def differences(boards: Sequence[Board]) -> tuple[dict[Board, dict[str, str]], list[str]]:
    """Say which traits set each board apart from the others on its tests. Also return warnings."""
    rivals: dict[tuple[str, bool], dict[object, list[Board]]] = defaultdict(dict)
    for board in boards:
        by_task = rivals[board.tests, board.is_suite]
        by_task.setdefault(board.traits["task"].value, []).append(board)
    texts, notes = {}, []
    for (tests, _), by_task in rivals.items():
        for same_task in by_task.values():
            varying = _varying(same_task)
            if names := ["task"] * (len(by_task) > 1) + varying:
                for board in same_task:
                    texts[board] = {name: _text(name, board, same_task) for name in names}
            if varying:
                notes.append(
                    f"the evaluations on {tests!r} differ in their {', '.join(varying)}, so they "
                    f"are ranked apart, on {len(same_task):,} boards. For one board, name one of "
                    f"its evaluations with {option('like')}"
                )
    return texts, notes


def _varying(boards: Sequence[Board]) -> list[str]:
    names = dict.fromkeys(name for board in boards for name in board.traits)
    values = ((name, [board.traits.get(name, (None,))[0] for board in boards]) for name in names)
    return [name for name, row in values if row.count(row[0]) < len(row)]


def _text(name: str, board: Board, rivals: Sequence[Board]) -> str:
    if name not in board.traits:
        return f"no {name.removeprefix('setting ')}"
    if name == "classes":
        own, *others = (other.traits[name].value for other in (board, *rivals))
        extra = sorted(map(str, (label for _, label in own - own.intersection(*others))))
        return f"with the classes {listed(extra)}" if extra else "with fewer classes"
    return board.traits[name].text


def _scoring_traits(family: Family) -> Iterator[tuple[str, Trait]]:
    run, key = run_of(family.example)[0], family.key
    info = run.info
    for name, value in {
        "task": info.task,
        "evaluator": None if info.workflow else short_name(info.evaluator),  # Then a setting.
        "evaluator version": info.evaluator_version,
        "unrecorded settings": info.unrecorded_settings,
        "metric": key.name,
    }.items():
        if value is not None:
            yield name, Trait(value, f"{name} {value}")
    for name, value in info.configuration.items():
        # Which field holds the predictions is up to each model.
        if value is not None and name != "inference_field":
            yield f"setting {name}", Trait(value, f"{name} = {value!r}")
    if key.name in metric_names(family.example, key.label):  # Or it is the mean of a column.
        definition = definition_of(run, key)
        if definition == CUSTOM_CODE:
            definition = f"the code {info.aggregation.code or 'of unknown version'}"
        text = str(definition).replace("lower_is_better=None, description=''", "")
        yield (
            "definition of the metric",
            Trait(definition, f"{key.name} from {text.replace('(, ', '(')}"),
        )


def _sample_traits(
    family: Family, case: str | None, contents: dict[tuple[str, str], str]
) -> Iterator[tuple[str, Trait]]:
    part = family.example if case is None else family.example.cases[case]
    described = family.runs[-1].entry.manifest["cases"]
    rows = {contents[c["name"], c["id"]] for c in described if case in (None, c["name"])}
    yield "ground truth", Trait(rows, f"version {part.tests_version} of the ground truth")
    # An evaluator sees the classes of the whole suite.
    classes = frozenset(tuple(pair) for c in described for pair in c["labels"] or ())
    yield "classes", Trait(classes, "")
    if failed := sorted(failure.sample_id for failure in part.failures):
        yield "failed samples", Trait(failed, f"without the failed samples {listed(failed)}")


def _content_ids(families: Sequence[Family], is_sliced: bool) -> dict[tuple[str, str], str]:
    """Identify the content of each case, given its name and its rows' hash."""
    entries: dict[str, dict[str, Entry]] = defaultdict(dict)
    for run in (family.runs[-1] for family in families):
        for case in run.entry.manifest["cases"]:
            entries[case["name"]][case["id"]] = run.cases[case["id"]]
    return {
        (name, case_id): case_id if len(versions) == 1 else _scored_content(entry, is_sliced)
        for name, versions in entries.items()
        for case_id, entry in versions.items()
    }


def _scored_content(entry: Entry, is_sliced: bool) -> str:
    """Hash a case without its order, its files' paths or, unless it is sliced, its metadata."""
    fields: dict[str, Any] = entry.table("samples").fields()
    order = np.argsort(np.array(fields["sample_id"].array.to_pylist(), object))
    ignored = () if is_sliced else ("locator", "metadata")
    samples = [column for name, column in fields["sample"].fields().items() if name not in ignored]
    columns = fields["sample_id"], fields["ground_truth"], *samples
    return fingerprint(*(column.take(order) for column in columns))
