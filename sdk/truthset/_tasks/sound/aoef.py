"""Reads AOEF, the JSON format of the soundevent package."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from truthset._io.json.documents import read_document
from truthset._io.spelling import to_nfc
from truthset._tasks.sound.labels import Rename
from truthset_schemas.errors import InputError, TruthsetError, listed, shown
from truthset_schemas.sound import clips
from truthset_schemas.sound.clips import Feature, PredictedTag, Tag, Term, short_key
from truthset_schemas.sound.geometry import GEOMETRIES

VERSION = "1.1.0"
RECORDING_KEYS = (
    "time_expansion",
    "hash",
    "date",
    "time",
    "latitude",
    "longitude",
    "license",
    "rights",
)

_COLLECTION_TYPES = {
    "clip_annotations": ("annotation_set", "evaluation_set", "annotation_project", "evaluation"),
    "clip_predictions": ("prediction_set", "model_run", "evaluation"),
}


class _LocatedError(InputError):
    """An error whose message already names its place in the file."""


class Document:
    """An AOEF file's tables, whose rows become objects when they are first referenced."""

    def __init__(self, path: Path, side: str, rename: Rename) -> None:
        document, self.warnings = read_document(path)
        self.path, self._side, self._rename = path, side, rename
        data = document.get("data") if isinstance(document, dict) else None
        if not isinstance(data, dict) or "collection_type" not in data:
            raise InputError(f"{path}: it is not an AOEF file, which has data.collection_type")
        if document.get("version") != VERSION:
            raise InputError(
                f"{path}: its AOEF version is {shown(document.get('version'))}, and only "
                f"{VERSION} is read"
            )
        if data["collection_type"] not in _COLLECTION_TYPES[side]:
            raise InputError(
                f"{path}: its collection_type is {shown(data['collection_type'])}, but "
                f"{side.partition('_')[2]} are in {listed(_COLLECTION_TYPES[side])}"
            )
        self.data: dict[str, Any] = data
        self._rows: dict[str, dict[Any, tuple[int, Any]]] = {}
        self._objects: dict[tuple[str, Any], Any] = {}

    @property
    def name(self) -> str | None:
        """The model's name, or else the collection's."""
        model = self.data.get("model")
        name = (isinstance(model, dict) and model.get("name")) or self.data.get("name")
        return name if isinstance(name, str) and name.strip() else None

    def evaluation_tags(self) -> list[Tag]:
        """The evaluation tags that the file defines. soundevent omits any that are unused."""
        with self._locating_errors("evaluation_tags"):
            ids = list(self.data.get("evaluation_tags") or ())
            if undefined := [key for key in ids if key not in self._table("tags")]:
                self.warnings.append(
                    f"{self.path}: it does not define the evaluation tags {listed(undefined)}, so "
                    "predictions of them count as being of no class"
                )
            return [self._tag(key) for key in ids if key not in undefined]

    def entries(self) -> Iterator[tuple[str, clips.Clip, Any]]:
        """Yield each clip's place in the file, the clip, and its annotation or prediction."""
        make = self._clip_annotation if self._side == "clip_annotations" else self._clip_prediction
        for number, row in self._table(self._side).values():
            place = f"{self._side}[{number}]"
            with self._locating_errors(place):
                entry, clip = make(row), self._get("clips", row["clip"], self._clip)
            yield f"{self.path}: {place}", clip, entry

    @contextlib.contextmanager
    def _locating_errors(self, place: str) -> Iterator[None]:
        try:
            yield
        except _LocatedError:
            raise
        except KeyError as error:
            raise _LocatedError(f"{self.path}: {place} has no {error}") from None
        except (TruthsetError, TypeError, ValueError, AttributeError, OverflowError) as error:
            cause = error if isinstance(error, TruthsetError) else f"it is not valid AOEF ({error})"
            raise _LocatedError(f"{self.path}: {place}: {cause}") from None

    def _table(self, table: str) -> dict[Any, tuple[int, Any]]:
        if table not in self._rows:
            key, rows = "id" if table == "tags" else "uuid", dict[Any, tuple[int, Any]]()
            with self._locating_errors(f"a row of {table}"):
                for number, row in enumerate(self.data.get(table) or ()):
                    if rows.setdefault(row[key], (number, row))[1] != row:
                        raise InputError(f"the {key} {shown(row[key])} is that of two rows")
            self._rows[table] = rows
        return self._rows[table]

    def _get(self, table: str, key: Any, make: Callable[[Any], Any]) -> Any:
        if (table, key) not in self._objects:
            if key not in self._table(table):
                raise InputError(f"it points at {shown(key)}, which is not in {table}")
            number, row = self._table(table)[key]
            with self._locating_errors(f"{table}[{number}]"):
                self._objects[table, key] = make(row)
        return self._objects[table, key]

    def _tag(self, key: Any) -> Any:
        def make(row: Any) -> Tag:
            value = self._rename(to_nfc(str(row["value"])).strip())
            return Tag(short_key(row["key"].strip()), value, term=_term(row.get("term")))

        return self._get("tags", key, make)

    def _tags(self, row: Any) -> list[Tag]:
        return list(map(self._tag, row.get("tags") or ()))

    def _predicted_tags(self, row: Any) -> list[PredictedTag]:
        return [PredictedTag(self._tag(key), score) for key, score in row.get("tags") or ()]

    def _recording(self, row: Any) -> clips.Recording:
        return clips.Recording(
            row["path"],
            duration=None if row.get("duration_is_unknown") else row["duration"],
            channels=row.get("channels") or None,
            samplerate=row.get("samplerate") or None,
            tags=self._tags(row),
            features=_features(row),
            id=row["uuid"],
            **{key: row[key] for key in RECORDING_KEYS if row.get(key) is not None},
        )

    def _clip(self, row: Any) -> clips.Clip:
        recording = self._get("recordings", row["recording"], self._recording)
        return clips.Clip(
            recording,
            start_time=row["start_time"],
            end_time=None if row.get("end_time_is_unknown") else row["end_time"],
            features=_features(row),
            id=row["uuid"],
            metadata=row.get("metadata")
            or {tag.key: tag.value for tag in reversed(recording.tags)},
        )

    def _event(self, row: Any) -> clips.SoundEvent:
        kind = row["geometry"]["type"]
        if kind not in GEOMETRIES:
            raise InputError(
                f"its geometry is a {shown(kind)}, and not one of {listed(GEOMETRIES, 9)}"
            )
        geometry = GEOMETRIES[kind](row["geometry"]["coordinates"])
        return clips.SoundEvent(geometry, features=_features(row), id=row["uuid"])

    def _annotation(self, row: Any) -> clips.SoundEventAnnotation:
        event = self._get("sound_events", row["sound_event"], self._event)
        return clips.SoundEventAnnotation(event, self._tags(row))

    def _clip_annotation(self, row: Any) -> clips.ClipAnnotation:
        ids = row.get("sound_events") or ()
        events = [self._get("sound_event_annotations", key, self._annotation) for key in ids]
        return clips.ClipAnnotation(sound_events=events, tags=self._tags(row))

    def _clip_prediction(self, row: Any) -> clips.ClipPrediction:
        points = (row.get("operating_points") or {}).items()
        return clips.ClipPrediction(
            operating_points=[
                clips.OperatingPoint(name, self._predictions(ids)) for name, ids in points
            ],
            sound_events=self._predictions(row.get("sound_events")),
            tags=self._predicted_tags(row),
            features=_features(row),
        )

    def _predictions(self, ids: Any) -> list[clips.SoundEventPrediction]:
        def make(row: Any) -> clips.SoundEventPrediction:
            event = self._get("sound_events", row["sound_event"], self._event)
            return clips.SoundEventPrediction(event, row.get("score", 1), self._predicted_tags(row))

        return [self._get("sound_event_predictions", key, make) for key in ids or ()]


def _term(data: Mapping[str, Any] | None) -> Term | None:
    return None if data is None else Term.from_dict(data)


def _features(row: Any) -> list[Feature]:
    terms = row.get("feature_terms") or {}
    return [
        Feature(name, value, term=_term(terms.get(name)))
        for name, value in (row.get("features") or {}).items()
    ]
