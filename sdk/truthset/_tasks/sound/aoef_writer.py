"""Writes AOEF that soundevent loads. Extra data goes under keys that soundevent ignores."""

from __future__ import annotations

import datetime
import json
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._io.files import StrPath, as_path, write_text
from truthset._tasks.sound.aoef import RECORDING_KEYS, VERSION
from truthset_evaluators.sound.shapes import Shapes
from truthset_schemas.cases import TestCase
from truthset_schemas.errors import UsageError, shown
from truthset_schemas.match import Match, SampleEvaluation
from truthset_schemas.sound import clips
from truthset_schemas.sound.clips import Feature, PredictedTag, Tag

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
    """Write an evaluation, a slice of one, or a test case as an AOEF file.

    A test case becomes an evaluation set. The file is replaced atomically.

    Raises `TruthsetError` if the samples are not clips, or the file cannot be written.
    """
    tables, created = _Tables(), datetime.datetime.now(datetime.timezone.utc)
    head: dict[str, Any]
    if isinstance(results, Evaluation):
        for result in results:
            require_clips("write_aoef", (result.sample, result.ground_truth, result.inference))
            tables.clip_evaluation(result)
        created, labels = results.created_at, run_of(results)[0].scored.results.batch.label_names
        head = {"collection_type": "evaluation", "evaluation_task": results.task}
        head |= {"name": results.tests, "model": {"name": results.model}}
        head |= _score_fields(results.score, results.metrics)
    elif isinstance(results, TestCase):
        for sample_id, (clip, truth) in zip(results.sample_ids, results, strict=True):
            require_clips("write_aoef", (clip, truth))
            tables.clip_annotation(sample_id, clip, truth)
        labels = results.labels
        head = {"collection_type": "evaluation_set", "name": results.name}
        head["description"] = results.description
    else:
        raise UsageError(f"write_aoef takes an Evaluation or a TestCase, not {shown(results)}")
    tags = getattr(results, "tags", None) or tables.tags_of(labels or {})
    data = {"uuid": str(uuid.uuid4()), "created_on": created.isoformat(), **head}
    data["evaluation_tags"] = tables.tag_ids(tags)
    data |= {name: list(rows.values()) for name, rows in tables.rows.items()}
    document = {"version": VERSION, "created_on": created.isoformat(), "data": _without_empty(data)}
    write_text(as_path(path), json.dumps(document, default=str))


def require_clips(writer: str, values: Iterable[Any]) -> None:
    """Raise `UsageError` unless these are a clip, its annotation and perhaps a prediction."""
    classes = clips.Clip, clips.ClipAnnotation, clips.ClipPrediction
    for value, cls in zip(values, classes, strict=False):
        if not isinstance(value, cls):
            raise UsageError(f"{writer} needs a {cls.__name__}, and not {shown(value)}")


def _without_empty(row: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if value not in (None, [], {})}


def _score_fields(score: float | None, metrics: Mapping[str, Any]) -> dict[str, Any]:
    numbers = {
        _METRIC_KEYS.get(name, name): value
        for name, value in metrics.items()
        if isinstance(value, int | float)
    }
    return {"score": score, "metrics": numbers}


def _features(features: Sequence[Feature]) -> dict[str, Any]:
    return {
        "features": {feature.name: feature.value for feature in features},
        "feature_terms": {
            feature.name: feature.term.to_dict() for feature in features if feature.term
        },
    }


class _Tables:
    def __init__(self) -> None:
        self.rows: dict[str, dict[Any, Any]] = {"tags": {}}
        self._counts: Counter[str] = Counter()

    def _add(self, table: str, name: str | None = None, /, **row: Any) -> str:
        """Add a row and return its uuid: `name` if that is an unused uuid, or a derived one."""
        rows, values = self.rows.setdefault(table, {}), _without_empty(row)
        self._counts[table] += 1
        try:
            key = str(uuid.UUID(name or ""))
        except ValueError:
            place = "" if name else self._counts[table]
            key = str(uuid.uuid5(_NAMESPACE, f"{table} {name} {place} {values!a}"))
        if rows.setdefault(key, {"uuid": key, **values}) != {"uuid": key, **values}:
            return self._add(table, f"another {name}", **row)
        return key

    def tag(self, tag: Tag) -> int:
        rows = self.rows["tags"]
        term = tag.term and tag.term.to_dict()
        row = {"id": len(rows), "key": tag.key, "value": tag.value, "term": term}
        return int(rows.setdefault(tag, _without_empty(row))["id"])

    def tag_ids(self, tags: Iterable[Tag]) -> list[int]:
        return list(map(self.tag, tags))

    def tags_of(self, labels: Mapping[Any, str]) -> list[Tag]:
        """The tags that a case's labels stand for."""
        tags = []
        for label_key, name in labels.items():
            key, equals, value = str(label_key).partition("=")
            used = [
                tag
                for tag in self.rows["tags"]
                if (tag.key, tag.value) == (key, value) or (not equals and tag.value == name)
            ]
            tags += used or [Tag(key, value) if equals else Tag("label", name)]
        return tags

    def _predicted(self, tags: Sequence[PredictedTag]) -> list[list[float]]:
        return [[self.tag(tag.tag), tag.score] for tag in tags]

    def _clip(self, sample_id: str, clip: clips.Clip, sides: Sequence[Any]) -> tuple[str, str]:
        """Return the recording's and the clip's uuids. An unknown length ends at the last event."""
        source, end = clip.recording, clip.end_time
        geometries = [event.sound_event.geometry for side in sides for event in side.sound_events]
        length = (
            source.duration or end or float(Shapes.of(geometries).ends.max(initial=clip.start_time))
        )
        recording = self._add(
            "recordings",
            source.id or source.path,
            path=source.path,
            duration=length,
            duration_is_unknown=source.duration is None or None,
            channels=source.channels or 0,
            samplerate=source.samplerate or 0,
            tags=self.tag_ids(source.tags),
            **{key: getattr(source, key) for key in RECORDING_KEYS},
            **_features(source.features),
        )
        row = {
            "recording": recording,
            "start_time": clip.start_time,
            "end_time": length if end is None else end,
            "end_time_is_unknown": end is None or None,
            "metadata": dict(clip.metadata),
        }
        return recording, self._add("clips", sample_id, **row, **_features(clip.features))

    def _event(self, recording: str, event: clips.SoundEvent) -> str:
        shape: Any = event.geometry
        geometry = {"type": shape.type, "coordinates": shape.coordinates}
        row = {"recording": recording, "geometry": geometry, **_features(event.features)}
        return self._add("sound_events", event.id, **row)

    def clip_annotation(
        self, sample_id: str, clip: clips.Clip, truth: clips.ClipAnnotation, *inferences: Any
    ) -> tuple[str, str, str, list[str]]:
        """The uuids of the recording, the clip, its annotation and each annotated event."""
        recording, clip_key = self._clip(sample_id, clip, [truth, *inferences])
        events = [
            self._add(
                "sound_event_annotations",
                sound_event=self._event(recording, event.sound_event),
                tags=self.tag_ids(event.tags),
            )
            for event in truth.sound_events
        ]
        row = {"clip": clip_key, "sound_events": events, "tags": self.tag_ids(truth.tags)}
        return recording, clip_key, self._add("clip_annotations", **row), events

    def _predictions(
        self, recording: str, events: Sequence[clips.SoundEventPrediction]
    ) -> list[str]:
        rows = (
            {
                "sound_event": self._event(recording, event.sound_event),
                "score": event.score,
                "tags": self._predicted(event.tags),
            }
            for event in events
        )
        return [self._add("sound_event_predictions", **row) for row in rows]

    def clip_evaluation(self, result: SampleEvaluation) -> None:
        truth, inference = result.ground_truth, result.inference
        recording, clip, annotation, targets = self.clip_annotation(
            result.sample_id, result.sample, truth, inference
        )
        sources = self._predictions(recording, inference.sound_events)
        points = {
            point.name: self._predictions(recording, point.sound_events)
            for point in inference.operating_points
        }
        row = {
            "clip": clip,
            "sound_events": sources,
            "tags": self._predicted(inference.tags),
            "operating_points": points,
        }
        prediction = self._add("clip_predictions", **row, **_features(inference.features))
        unmatched: dict[int, list[str]] = {}
        events = [*inference.sound_events, *truth.sound_events]
        for event, key in zip(events, sources + targets, strict=True):
            unmatched.setdefault(id(event), []).append(key)
        matches = [
            self._match(match, unmatched)
            for match in result.matches
            if id(match.source or match.target) in unmatched
        ]
        # In a task on whole clips no event is matched, but soundevent wants a row for each.
        predicted = set(sources)
        for key in (key for keys in unmatched.values() for key in keys):
            side = "source" if key in predicted else "target"
            matches.append(self._add("matches", **{side: key}, affinity=0))
        row = {"annotations": annotation, "predictions": prediction, "matches": matches}
        self._add("clip_evaluations", **row, **_score_fields(result.score, result.metrics))

    def _match(self, match: Match, unmatched: dict[int, list[str]]) -> str:
        sides = {"source": match.source, "target": match.target}
        row = {
            side: unmatched[id(event)].pop(0) for side, event in sides.items() if event is not None
        }
        scores = _score_fields(match.score, match.metrics)
        return self._add("matches", **row, affinity=match.affinity, **scores)
