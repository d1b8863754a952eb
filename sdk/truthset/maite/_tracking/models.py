"""A MAITE tracker as the function of a `Model`, and a `Model` as a MAITE tracker."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from truthset._io.images import as_image_array, as_rgb, write_png
from truthset.maite._labels import Names
from truthset.maite._objects import Datum, as_sample
from truthset.maite._tracking.streams import VideoStream, frame_count_of, load_frames
from truthset.maite._tracking.targets import (
    TrackingTarget,
    TrackSource,
    as_own_type,
    frames_of,
    is_tracking,
    parse_tracks,
    tracks_column,
)
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, UsageError, shown
from truthset_schemas.identity import canonical, digest
from truthset_schemas.models import Model
from truthset_schemas.sample import Inference
from truthset_schemas.tracking import TrackingInference, TrackingVideo, first_frame_of

if TYPE_CHECKING:
    from maite.protocols import ModelMetadata


@dataclass(frozen=True)
class TrackerCaller:
    """Gives a MAITE tracker its videos. `declared` has its classes, and `names` our names."""

    model: Any
    declared: Names | None
    names: Names
    inference_type: Any

    def __call__(self, samples: Sequence[Any]) -> list[Any]:
        outputs = self.model(list(map(load_frames, samples)))
        is_batch = isinstance(outputs, Iterable) and not is_tracking(outputs)
        if not is_batch or len(outputs := list(outputs)) != len(samples):
            raise InputError(f"a MAITE model gives a target for each video, not {shown(outputs)}")
        videos, place = [], "its prediction"
        for output, sample in zip(outputs, samples, strict=True):
            frames = frames_of(output, place, frame_count_of(sample))
            videos.append(parse_tracks(frames, place, self.declared, predicted=True))
        firsts = list(map(first_frame_of, samples))
        inferences = tracks_column(TrackingInference, videos, self.names, firsts)
        cls = self.inference_type
        return [as_own_type(cls, item, {}) if cls else item for item in inferences]


class TrackingModel:
    """What `to_model` gives for tracking. It takes streams of frames, and gives a target for each.

    Attributes
    ----------
    model
        The underlying model: `infer.model` if there is one, or else `infer`.
    index2label
        The name of each class number. It is in `metadata` too.
    """

    def __init__(self, model: Model, names: Names, sample_type: Any, field: str | None) -> None:
        self._model, self._sample_type, self._field = model, sample_type or TrackingVideo, field
        self.index2label = names
        self.model: Any = getattr(model.infer, "model", model.infer)
        # An unversioned function may have changed, so it must never match a cache entry.
        version = secrets.token_hex(8) if model.version is None else str(model.version)
        self.metadata: ModelMetadata = {
            "id": f"{model.name}-{digest(canonical([version, list(names.items()), field]))}",
            "index2label": names,
        }

    def __call__(self, batch: Sequence[Iterable[Any]], /) -> Sequence[TrackingTarget]:
        return [self._track(stream, f"{at} of the batch") for at, stream in enumerate(batch)]

    def _track(self, stream: Iterable[Any], place: str) -> TrackingTarget:
        model = self._model
        with TemporaryDirectory(prefix="truthset-") as folder:
            if isinstance(stream, VideoStream):
                sample = stream.sample
            else:
                sample = self._saved(stream, Path(folder), place)
            output = model.infer([sample] if model.batch_size else sample)
            outputs = list(output) if model.batch_size else [output]
            if len(outputs) != 1 or not isinstance(outputs[0], Inference):
                raise UsageError(
                    f"the model {model.name!r} must return an Inference for its video, but it "
                    f"returned {shown(output)}"
                )
            source = TrackSource(
                Column.of(outputs), [sample], [place], predicted=True, field=self._field
            )
        source.number_by(self.index2label)
        return source.target(0)

    def _saved(self, stream: Iterable[Any], folder: Path, place: str) -> Any:
        """Write a stream's frames to a folder, and return a sample for it."""
        fields = {"frame_count": 0}
        for count, frame in enumerate(stream, 1):
            where = f"frame {count} of video {place}"
            pixels = as_rgb(as_image_array(getattr(frame, "pixels", None), where), where)
            write_png(pixels, str(folder / f"{count:06}.png"))
            fields = {"frame_count": count, "height": pixels.shape[1], "width": pixels.shape[2]}
        return as_sample(self._sample_type, Datum(str(folder), folder.name, fields))
