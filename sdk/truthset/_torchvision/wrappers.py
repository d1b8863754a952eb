"""torchvision models that take and give what MAITE's do."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from truthset._io.extras import optional_module
from truthset._io.images import as_image_array, as_rgb
from truthset._tasks.class_lists import Classes, read_classes
from truthset._tasks.detection.targets import as_mask, as_pose
from truthset._torchvision.building import build, task_of
from truthset.maite._labels import BACKGROUND
from truthset.maite._targets import DetectionTarget
from truthset_schemas.errors import InputError, ParameterError, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.settings import COUNT, validate_settings

if TYPE_CHECKING:
    from maite.protocols import ModelMetadata

Weights = str | os.PathLike[str] | Mapping[str, Any] | None

# Not every list and dict of a module is a setting: some are filled by its first call.
_FURTHER_SETTINGS = (
    "image_mean",
    "image_std",
    "_pre_nms_top_n",
    "_post_nms_top_n",
    "aspect_ratios",
    "steps",
)


class _Wrapper:
    """See `torchvision` for the arguments.

    Attributes
    ----------
    model
        The `torch.nn.Module`.
    index2label
        The name of each class number. It is in `metadata` too, whose id is a hash of the content.
    """

    _task: str
    _default_batch_size: int

    @validate_settings(batch_size=COUNT)
    def __init__(
        self,
        name: str,
        weights: Weights = None,
        *,
        index2label: Classes | None = None,
        device: Any = "cpu",
        batch_size: int | None = None,
        preprocessing: str | None = None,
        fine_tuned_from: str | None = None,
        **options: Any,
    ) -> None:
        if task_of(name) != self._task:
            raise InputError(f"{name} is a model for {task_of(name)}, and not for {self._task}")
        self.name = name
        self.batch_size = batch_size or self._default_batch_size
        given = read_classes(index2label)
        torch = optional_module("torch", "torch")
        try:
            self.device = torch.zeros(1, device=device).device
        except (RuntimeError, AssertionError, TypeError, ImportError) as error:
            raise ParameterError(
                "device", f"cannot be {shown(device)}: {str(error).splitlines()[0]}"
            ) from None
        with torch.random.fork_rng(devices=[]):  # Leave the caller's random state alone.
            built = build(name, weights, preprocessing, fine_tuned_from, options)
        self.model: Any = built.module.eval().to(self.device)
        self._prepare = built.reference_weights.transforms()
        categories = built.reference_weights.meta["categories"]
        self.index2label = self._names(given, categories, built.class_count)
        self.metadata: ModelMetadata = {
            "id": "-".join(self._name_and_version()),
            "index2label": self.index2label,
        }

    def _names(
        self, given: dict[int, str] | None, default: Sequence[str], count: int
    ) -> dict[int, str]:
        if given is None and count == len(default):
            return dict(enumerate(default))
        if given is None:
            names = {number: str(number) for number in range(count)}
            # RetinaNet and FCOS can use 0 for a class. The others keep it for the background.
            if self._task == "detection" and not self.name.startswith(("retinanet", "fcos")):
                names[0] = BACKGROUND
            return names
        if self._task == "detection" and list(given) == list(range(count - 1)):
            given = {number + 1: name for number, name in given.items()}
        is_partial = self._task == "classification" and len(given) != count
        if is_partial or not given.keys() <= set(range(count)):
            raise InputError(
                f"the weights of {self.name} are for {count} classes, but {len(given)} are named, "
                f"up to {max(given)}"
            )
        return dict.fromkeys(range(count), "N/A") | {0: BACKGROUND} | given

    def _name_and_version(self) -> tuple[str, str]:
        """The version is a hash of the current weights, classes and settings."""
        torch = optional_module("torch", "torch")
        settings = [
            (key, value)
            for module in self.model.modules()
            for key, value in vars(module).items()
            if key in _FURTHER_SETTINGS
            or (isinstance(value, int | float | str | tuple) and not key.startswith("_"))
        ]
        if self._task == "detection":  # A batch's padding changes the predictions.
            settings.append(("batch_size", self.batch_size))
        digest = hashlib.sha256(ascii([self.index2label, self._prepare, settings]).encode())
        for key, tensor in self.model.state_dict().items():
            digest.update(key.encode())
            digest.update(tensor.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy())
        return self.name, digest.hexdigest()[:16]

    def _outputs(self, batch: Sequence[ArrayLike], *, stacked: bool) -> list[Any]:
        torch, outputs = optional_module("torch", "torch"), list[Any]()
        for start in range(0, len(batch), self.batch_size):
            images = []
            for at in range(start, min(start + self.batch_size, len(batch))):
                place = f"image {at} of the batch"
                pixels = as_rgb(as_image_array(batch[at], place), place)
                images.append(torch.from_numpy(np.require(pixels, requirements=["C", "W"])))
            with torch.inference_mode():
                inputs = [self._prepare(image.to(self.device)) for image in images]
                outputs += self.model(torch.stack(inputs) if stacked else inputs)
        return outputs


class TorchvisionClassifier(_Wrapper):
    """Gives each image a probability for each class. See `torchvision` for the arguments."""

    _task, _default_batch_size = "classification", 16

    def __call__(self, batch: Sequence[ArrayLike], /) -> Sequence[NDArray[np.float32]]:
        outputs = self._outputs(batch, stacked=True)
        return [logits.float().softmax(0).cpu().numpy() for logits in outputs]


class TorchvisionDetector(_Wrapper):
    """Gives each image a target, with any masks or keypoints. Arguments are `torchvision`'s."""

    # A batch is padded to its largest image, so predictions would depend on the other images.
    _task, _default_batch_size = "detection", 1

    def __call__(self, batch: Sequence[ArrayLike], /) -> Sequence[DetectionTarget]:
        targets: list[DetectionTarget] = []
        # One batch at a time, since masks are large until they are encoded.
        for start in range(0, len(batch), self.batch_size):
            outputs = self._outputs(batch[start : start + self.batch_size], stacked=False)
            targets += map(self._target, outputs)
        return targets

    def _target(self, output: Mapping[str, Any]) -> DetectionTarget:
        boxes, labels, scores = (output[key].cpu().numpy() for key in ("boxes", "labels", "scores"))
        return DetectionTarget(
            boxes,
            labels,
            scores,
            masks=list(map(as_mask, output["masks"] > 0.5)) if "masks" in output else None,
            keypoints=list(map(as_pose, output["keypoints"])) if "keypoints" in output else None,
            index2label=FrozenDict(self.index2label),
        )


def torchvision(
    name: str,
    weights: Weights = None,
    *,
    index2label: Classes | None = None,
    device: Any = "cpu",
    batch_size: int | None = None,
    preprocessing: str | None = None,
    fine_tuned_from: str | None = None,
    **options: Any,
) -> Any:
    """Return any torchvision classifier or detector, by name, as a MAITE model.

    It takes images as (channels, height, width) arrays, of any sizes, from 0 to 255 or from 0 to 1.

    Parameters
    ----------
    weights
        A state dict, or a file of one or of safetensors, whose number of classes is found from it.
        No code in a file is run. By default, or by a name such as `IMAGENET1K_V1`, torchvision
        downloads its own.
    index2label
        The class names: a list, a dict by number, or a file. A detector's list may leave out the
        background. By default those of torchvision's weights, if there are as many classes.
    batch_size
        The most images that the network takes at once. By default 16, or 1 for a detector.
    preprocessing
        For your own weights, the published ones whose resizing and normalisation they need. By
        default those of `fine_tuned_from`, or else torchvision's default ones.
    fine_tuned_from
        For your own weights, what training began from: published weights such as `"DEFAULT"`, a
        detector's pretrained `"backbone"`, or `"scratch"`. Some builders make a different network
        for each. If that matters and the weights do not show it, a warning says what was assumed.
    options
        Further arguments of torchvision's builder, such as `box_score_thresh`.

    Raises
    ------
    TruthsetError
        If torch is missing, the name is unknown, or the weights do not fit the model.
    """
    cls = TorchvisionDetector if task_of(name) == "detection" else TorchvisionClassifier
    options |= {"device": device, "batch_size": batch_size, "preprocessing": preprocessing}
    return cls(name, weights, index2label=index2label, fine_tuned_from=fine_tuned_from, **options)
