"""Names evaluations by what tells them apart, and puts their settings into words."""

from __future__ import annotations

import contextlib
import functools
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from truthset._core.results.evaluation import Evaluation
from truthset._core.results.evaluators import recorded_configuration
from truthset._core.results.run_data import RunInfo
from truthset._core.results.tracking import tag_texts
from truthset._core.store.references import evaluator_key, versioned_name
from truthset._core.tasks import find_task
from truthset.analysis._pairing import _check_comparable
from truthset_evaluators.code_hash import FUNCTION_CODE
from truthset_schemas.classes import short_name
from truthset_schemas.errors import InputError

# These are shown in other ways: as the evaluator, as its key, and as a warning.
_NOT_SETTINGS = ("evaluator", "display_name", FUNCTION_CODE)
_MAX_REFUSED = 5
_Traits = Mapping[tuple[int, str], str]  # By order of preference, and name.


def info_of(evaluation: Evaluation) -> RunInfo:
    """Unlike `run_of`, this reads no table."""
    return evaluation._run.info


def setting_text(value: Any) -> str:
    """Format a setting on one line. Evenly spaced numbers are given as a range."""
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {setting_text(item)}" for name, item in value.items()) or "none"
    if not isinstance(value, list | tuple):
        return f"{value:.12g}" if isinstance(value, float) else tag_texts({"": value})[""]
    if len(value) > 3 and all(isinstance(item, int | float) for item in value):
        step, *others = {setting_text(high - low) for low, high in pairwise(value)}
        if not others:
            return f"{setting_text(value[0])} to {setting_text(value[-1])} by {step}"
    return ", ".join(map(setting_text, value)) or "none"


def all_settings(info: RunInfo) -> dict[str, str]:
    """Return the evaluator, and each of its settings that has a value."""
    evaluator = " ".join(filter(None, [short_name(info.evaluator), info.evaluator_version]))
    return {"evaluator": evaluator} | {
        name: setting_text(value)
        for name, value in info.configuration.items()
        if value is not None and name not in _NOT_SETTINGS
    }


def main_settings(info: RunInfo) -> dict[str, str]:
    """Return the geometry, the thresholds, and whatever else is not at the task's default."""
    main = {
        name: value
        for name, value in info.configuration.items()
        if name == "geometry" or "threshold" in name
    }
    defaults = _default_settings(info.aggregation.base, json.dumps(main))
    return {
        name: text
        for name, text in all_settings(info).items()
        if name in main or text != defaults.get(name, info.task if name == "evaluator" else None)
    }


@functools.lru_cache(256)
def _default_settings(base: str | None, main: str) -> dict[str, str]:
    """Other defaults may follow from the main settings, as area ranges do from the geometry."""
    task = None if base is None else find_task(base)
    if task is None:
        return {}
    texts = {"evaluator": task.evaluator.__name__}
    for arguments in (dict(json.loads(main)), {}):
        with contextlib.suppress(TypeError, ValueError):  # Such as for a user's own geometry.
            settings = recorded_configuration(task.evaluator(**arguments))
            return texts | {name: setting_text(value) for name, value in settings.items()}
    return texts


def run_names(*evaluations: Evaluation) -> list[str]:
    """Name each evaluation `model@version`, followed by what differs among those of one name."""
    return distinct_names([info_of(evaluation) for evaluation in evaluations])


def distinct_names(infos: Sequence[RunInfo]) -> list[str]:
    """The same as `run_names`."""
    namesakes: dict[str, list[RunInfo]] = defaultdict(list)
    for info in infos:
        namesakes[versioned_name(info)].append(info)
    details: dict[str, list[str]] = {}
    for group in namesakes.values():
        # Formatting settings is the slow part, and most namesakes have the same.
        setups = [(info.evaluator, info.evaluator_version, info.configuration) for info in group]
        by_settings = setups.count(setups[0]) < len(setups)
        details |= _differences({info.id: _traits(info, by_settings) for info in group})
    return [
        versioned_name(info) + (f" ({', '.join(texts)})" if (texts := details.get(info.id)) else "")
        for info in infos
    ]


def _differences(traits: Mapping[str, _Traits]) -> Iterator[tuple[str, list[str]]]:
    """Split runs by the first trait that varies, and again until each is alone."""
    keys = dict.fromkeys(key for run in traits.values() for key in run)
    for key in sorted(keys, key=lambda key: key[0]):
        groups: dict[str, dict[str, _Traits]] = defaultdict(dict)
        for run_id, run in traits.items():
            groups[run.get(key, "")][run_id] = run
        if len(groups) > 1:
            for text, group in groups.items():
                for run_id, rest in _differences(group):
                    yield run_id, [text, *rest] if text else rest
            return
    yield from ((run_id, []) for run_id in traits)


def _traits(info: RunInfo, by_settings: bool) -> _Traits:
    """Return what may tell a run from another of its model."""
    kinds = [
        {
            "key": evaluator_key(info) or "",
            "step": "" if info.step is None else f"step {info.step}",
        },
        {
            name: f"{name} {text}"
            for name, text in (all_settings(info) if by_settings else {}).items()
        },
        {name: f"{name}={text}" for name, text in tag_texts(info.tags).items()},
        {"tests": f"on {info.tests}", "version": f"tests v{info.tests_version}"},
        {"time": f"{info.created_at:%Y-%m-%d %H:%M}", "id": f"id {info.id[:8]}"},
    ]
    return {(at, name): text for at, kind in enumerate(kinds) for name, text in kind.items()}


class BaselineGroup(NamedTuple):
    """Evaluations with the same tests and settings. `names` is by id."""

    title: str
    is_comparable: bool
    names: dict[str, str]


def baseline_groups(current: Evaluation, others: Sequence[Evaluation]) -> list[BaselineGroup]:
    """Group possible baselines by tests and settings. A few that cannot be compared come last."""
    members: dict[tuple[str, str, str], list[Evaluation]] = defaultdict(list)
    for other in others:
        info = info_of(other)
        members[info.tests, info.evaluator, repr(info.configuration)].append(other)
    usable: list[BaselineGroup] = []
    refused: list[BaselineGroup] = []
    for group in members.values():
        is_comparable = _is_comparable(group[0], current)
        if is_comparable or len(refused) < _MAX_REFUSED:
            ids, names = (other.id for other in group), run_names(current, *group)[1:]
            title = _group_title(info_of(group[0]), info_of(current))
            by_id = dict(zip(ids, names, strict=True))
            (usable if is_comparable else refused).append(
                BaselineGroup(title, is_comparable, by_id)
            )
    return usable + refused


def _group_title(info: RunInfo, current: RunInfo) -> str:
    settings, own = all_settings(info), all_settings(current)
    differing = [name for name in own | settings if own.get(name) != settings.get(name)]
    texts = (f"{name} {settings.get(name, 'not set')}" for name in differing)
    return " \N{MIDDLE DOT} ".join([info.tests, *texts])


def _is_comparable(baseline: Evaluation, candidate: Evaluation) -> bool:
    try:
        _check_comparable(baseline, candidate)
    except InputError:
        return False
    return True
