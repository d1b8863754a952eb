"""Writes AOEF that soundevent loads. What AOEF has no key for is under keys that it ignores."""

from __future__ import annotations

import datetime
import json
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._io.files import StrPath, checked_path
from truthset._tasks.sound.aoef import RECORDING_KEYS, VERSION
from truthset._tasks.sound.writing import require_clips, write_whole
from truthset_evaluators.sound.shapes import Shapes
from truthset_schemas.cases import TestCase
from truthset_schemas.errors import UsageError, shown
from truthset_schemas.match import Match, SampleEvaluation
from truthset_schemas.sound import clips
from truthset_schemas.sound.tags import Feature, PredictedTag, Tag

_METRIC_KEYS = {
    "accuracy": "stato:accuracy",
    "balanced_accuracy": "soundevent_metrics:balancedAccuracy",
    "top_3_accuracy": "soundevent_metrics:top3Accuracy",
    "map": "soundevent_metrics:meanAveragePrecision",
    "average_precision": "soundevent_metrics:averagePrecision",
    "jaccard": "soundevent_metrics:jaccard",
    "true_class_probability": "soundevent_metrics:trueClassProbability",
}
_NAMESPACE = uuid.UUID("7d0c5c1e-3f0b-4a59-9d4e-5b7a1f6c2e83")


def write_aoef(results: Evaluation | TestCase[Any, Any], path: StrPath) -> None:
    """Write an evaluation, or a slice of one, or else a test case as an evaluation set."""
    tables, created = _Tables(), datetime.datetime.now(datetime.timezone.utc)
    head: dict[str, Any]
    if isinstance(results, Evaluation):
        require_clips(
            "write_aoef", ((one.sample, one.ground_truth, one.inference) for one in results)
        )
        for one in results:
            tables.clip_evaluation(one)
        created, labels = results.created_at, run_of(results)[0].scored.results.batch.label_names
        head = {
            "collection_type": "evaluation",
            "evaluation_task": results.task,
            "name": results.tests,
        }
        head |= {"model": {"name": results.model}, **_scored(results.score, results.metrics)}
    elif isinstance(results, TestCase):
        require_clips("write_aoef", results)
        for sample_id, (clip, truth) in zip(results.sample_ids, results, strict=True):
            tables.clip_annotation(sample_id, clip, truth, [truth])
        labels = results.labels
        head = {
            "collection_type": "evaluation_set",
            "name": results.name,
            "description": results.description,
        }
    else:
        raise UsageError(f"write_aoef takes an Evaluation or a TestCase, not {shown(results)}")
    classes = [
        tables.tag(one) for one in getattr(results, "tags", None) or tables.tags_of(labels or {})
    ]
    data = {
        "uuid": str(uuid.uuid4()),
        "created_on": created.isoformat(),
        **head,
        "evaluation_tags": classes,
    }
    data |= {name: list(rows.values()) for name, rows in tables.rows.items()}
    whole = {"version": VERSION, "created_on": created.isoformat(), "data": _filled(data)}
    write_whole(checked_path(path), json.dumps(whole, default=str))


def _filled(row: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if value not in (None, [], {})}


def _scored(score: float | None, metrics: Mapping[str, Any]) -> dict[str, Any]:
    numbers = {
        _METRIC_KEYS.get(name, name): one
        for name, one in metrics.items()
        if isinstance(one, int | float)
    }
    return {"score": score, "metrics": numbers}


def _features(features: Sequence[Feature]) -> dict[str, Any]:
    return {
        "features": {one.name: one.value for one in features},
        "feature_terms": {one.name: one.term.to_dict() for one in features if one.term},
    }


class _Tables:
    def __init__(self) -> None:
        self.rows: dict[str, dict[Any, Any]] = {"tags": {}}
        self._uses: Counter[str] = Counter()

    def _add(self, table: str, name: str | None, row: Mapping[str, Any]) -> str:
        """Return the row's uuid: its own if it has one that is free, or else one made from it."""
        rows, filled = self.rows.setdefault(table, {}), _filled(row)
        self._uses[table] += 1
        try:
            key = str(uuid.UUID(name or ""))
        except ValueError:
            place = "" if name else self._uses[table]
            key = str(uuid.uuid5(_NAMESPACE, f"{table} {name} {place} {filled!a}"))
        if rows.setdefault(key, {"uuid": key, **filled}) != {"uuid": key, **filled}:
            return self._add(table, f"another {name}", row)
        return key

    def tag(self, tag: Tag) -> int:
        rows = self.rows["tags"]
        row = {
            "id": len(rows),
            "key": tag.key,
            "value": tag.value,
            "term": tag.term and tag.term.to_dict(),
        }
        return int(rows.setdefault(tag, _filled(row))["id"])

    def tags_of(self, labels: Mapping[Any, str]) -> list[Tag]:
        """The tags that a case's labels stand for."""
        found = []
        for stated, name in labels.items():
            key, equals, value = str(stated).partition("=")
            used = [
                one
                for one in self.rows["tags"]
                if (one.key, one.value) == (key, value) or (not equals and one.value == name)
            ]
            found += used or [Tag(key, value) if equals else Tag("label", name)]
        return found

    def _predicted(self, tags: Sequence[PredictedTag]) -> list[list[float]]:
        return [[self.tag(one.tag), one.score] for one in tags]

    def _clip(self, sample_id: str, clip: clips.Clip, sides: Sequence[Any]) -> tuple[str, str]:
        """The recording's and the clip's uuids. The last end stands in for an unknown length."""
        own, end = clip.recording, clip.end_time
        places = [one.sound_event.geometry for side in sides for one in side.sound_events]
        length = own.duration or end or float(Shapes.of(places).ends.max(initial=clip.start_time))
        recording = self._add(
            "recordings",
            own.id or own.path,
            {
                "path": own.path,
                "duration": length,
                "duration_is_unknown": own.duration is None or None,
                "channels": own.channels or 0,
                "samplerate": own.samplerate or 0,
                "tags": list(map(self.tag, own.tags)),
                **{key: getattr(own, key) for key in RECORDING_KEYS},
                **_features(own.features),
            },
        )
        row = {
            "recording": recording,
            "start_time": clip.start_time,
            "end_time": length if end is None else end,
            "end_time_is_unknown": end is None or None,
            "metadata": dict(clip.metadata),
        }
        return recording, self._add("clips", sample_id, row | _features(clip.features))

    def _event(self, recording: str, event: clips.SoundEvent) -> str:
        place: Any = event.geometry
        row = {
            "recording": recording,
            "geometry": {"type": place.type, "coordinates": place.coordinates},
        }
        return self._add("sound_events", event.id, row | _features(event.features))

    def clip_annotation(
        self, sample_id: str, clip: clips.Clip, truth: clips.ClipAnnotation, sides: Sequence[Any]
    ) -> tuple[str, str, str, list[str]]:
        """The uuids of the recording, the clip, its annotation and each annotated event."""
        recording, own = self._clip(sample_id, clip, sides)
        events = [
            self._add(
                "sound_event_annotations",
                None,
                {
                    "sound_event": self._event(recording, one.sound_event),
                    "tags": list(map(self.tag, one.tags)),
                },
            )
            for one in truth.sound_events
        ]
        row = {"clip": own, "sound_events": events, "tags": list(map(self.tag, truth.tags))}
        return recording, own, self._add("clip_annotations", None, row), events

    def _predictions(
        self, recording: str, events: Sequence[clips.SoundEventPrediction]
    ) -> list[str]:
        rows = (
            {
                "sound_event": self._event(recording, one.sound_event),
                "score": one.score,
                "tags": self._predicted(one.tags),
            }
            for one in events
        )
        return [self._add("sound_event_predictions", None, row) for row in rows]

    def clip_evaluation(self, result: SampleEvaluation) -> None:
        truth, inference = result.ground_truth, result.inference
        recording, clip, annotation, targets = self.clip_annotation(
            result.sample_id, result.sample, truth, [truth, inference]
        )
        sources = self._predictions(recording, inference.sound_events)
        points = {
            one.name: self._predictions(recording, one.sound_events)
            for one in inference.operating_points
        }
        row = {
            "clip": clip,
            "sound_events": sources,
            "tags": self._predicted(inference.tags),
            "operating_points": points,
        }
        prediction = self._add("clip_predictions", None, row | _features(inference.features))
        free: dict[int, list[str]] = {}
        for event, key in zip(
            [*inference.sound_events, *truth.sound_events], sources + targets, strict=True
        ):
            free.setdefault(id(event), []).append(key)
        matches = [
            self._match(one, free) for one in result.matches if id(one.source or one.target) in free
        ]
        # In a task on whole clips no event is matched, but soundevent wants a row for each.
        predicted = set(sources)
        for key in (key for keys in free.values() for key in keys):
            matches.append(
                self._add(
                    "matches",
                    None,
                    {"source" if key in predicted else "target": key, "affinity": 0},
                )
            )
        row = {"annotations": annotation, "predictions": prediction, "matches": matches}
        self._add("clip_evaluations", None, row | _scored(result.score, result.metrics))

    def _match(self, match: Match, free: dict[int, list[str]]) -> str:
        sides = {"source": match.source, "target": match.target}
        row = {side: free[id(event)].pop(0) for side, event in sides.items() if event is not None}
        return self._add(
            "matches",
            None,
            {**row, "affinity": match.affinity, **_scored(match.score, match.metrics)},
        )
