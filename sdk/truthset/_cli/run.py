"""`truthset run`."""

from __future__ import annotations

import contextlib
import enum
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import truthset as ts
from truthset._cli.flags import with_flags
from truthset._cli.options import (
    ByOption,
    ClassesOption,
    JsonOption,
    NoStoreOption,
    PlotsOption,
    SetOption,
    SplitOption,
    StoreOption,
    WhereOption,
)
from truthset._cli.plugins import parsed_settings
from truthset._cli.scoring import Output, class_names
from truthset._io.extras import optional_module
from truthset._io.progress import Activity
from truthset._tasks.detection.command import Geometry
from truthset_schemas.errors import InputError

_TORCHVISION = "torchvision:"


class Executor(str, enum.Enum):
    """Where the model runs."""

    local = "local"
    ray = "ray"


@with_flags
def run(
    dataset: Annotated[
        str,
        typer.Argument(
            metavar="DATASET",
            help="A COCO file, a YOLO or VOC dataset, class folders, or module:object.",
        ),
    ],
    model: Annotated[
        str,
        typer.Option(
            "--model", metavar="MODEL", help="torchvision:NAME, or module:object for a MAITE model."
        ),
    ],
    weights: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A state dict or safetensors, for torchvision."),
    ] = None,
    classes: ClassesOption = None,
    remap: Annotated[
        bool, typer.Option("--remap", help="Pair the model's classes with the dataset's by name.")
    ] = False,
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Remap, and rename a class of the model. Repeatable."),
    ] = None,
    settings: SetOption = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The model's name in the store.")
    ] = None,
    model_version: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Lets later runs reuse a MAITE model's inferences."),
    ] = None,
    split: SplitOption = None,
    images: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The images of a COCO file, if not beside it."),
    ] = None,
    augment: Annotated[
        list[str] | None,
        typer.Option(
            metavar="module:object", help="A MAITE augmentation, a list, or none. Repeatable."
        ),
    ] = None,
    geometry: Annotated[
        Geometry, typer.Option(help="What detections are compared by.")
    ] = Geometry.box,
    batch_size: Annotated[
        int | None, typer.Option(metavar="N", help="Images for the model at once.")
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(
            "--device", metavar="DEVICE", help="For torchvision, such as cuda. By default cpu."
        ),
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Reuse no saved inference.")] = False,
    executor: Annotated[
        Executor, typer.Option(help="With ray: the cluster at $RAY_ADDRESS, or a local one.")
    ] = Executor.local,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Ray workers. By default, as many as fit.")
    ] = None,
    gpus_per_worker: Annotated[
        float | None,
        typer.Option(metavar="N", help="For each Ray worker. By default 1 with --device cuda."),
    ] = None,
    where: WhereOption = None,
    by: ByOption = None,
    plots: PlotsOption = False,
    store: StoreOption = None,
    no_store: NoStoreOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a torchvision or MAITE model on a dataset, and score it. The same command resumes."""
    from truthset._cli.objects import load_object
    from truthset.maite._from_model import MaiteModel
    from truthset.maite._running import task_of_case

    if executor is Executor.ray:
        optional_module("ray", "ray")  # If this fails, it should before anything slow is loaded.
        if gpus_per_worker is None and str(device).startswith("cuda"):
            gpus_per_worker = 1
    elif workers is not None or gpus_per_worker is not None:
        raise InputError("--workers and --gpus-per-worker are for --executor ray")
    destination = None if no_store else ts.Store(store)
    with contextlib.redirect_stdout(sys.stderr):  # What users' code prints is no result.
        with Activity(f"reading {dataset}"):
            case = _case(dataset, split, images)
        task, options = task_of_case(case), parsed_settings(settings)
        if task != "detection" and geometry is not Geometry.box:
            raise InputError(f"--geometry is for detection, but the dataset is for {task}")
        with Activity(f"loading {model}"):
            if model.startswith(_TORCHVISION):
                loaded = _torchvision(
                    model.removeprefix(_TORCHVISION),
                    task,
                    weights,
                    classes,
                    device,
                    batch_size,
                    options,
                )
            elif weights or device:
                raise InputError(
                    "--weights and --device are for torchvision's models. Pass others theirs with "
                    "--set"
                )
            else:
                loaded = load_object(model, "--model", options)
        if isinstance(loaded, ts.Model):
            if classes or remap or rename or (batch_size and loaded.batch_size is None):
                raise InputError(
                    f"{model} is a truthset.Model, which names its own classes and says whether "
                    "it takes batches: leave out --classes, --remap, --rename and --batch-size"
                )
            given: dict[str, Any] = {
                "name": name,
                "version": model_version,
                "batch_size": batch_size,
            }
            loaded = replace(loaded, **{key: one for key, one in given.items() if one is not None})
        else:
            from truthset._io.class_lists import read_classes

            loaded = ts.maite.from_model(
                loaded,
                name=name,
                version=model_version,
                batch_size=batch_size,
                index2label=None
                if model.startswith(_TORCHVISION)
                else read_classes(class_names(classes)),
                remap=_renames(rename) or remap,
            )
        if isinstance(loaded, MaiteModel) and options:
            loaded = replace(loaded, settings=ascii(sorted(options.items())))
        evaluator = (
            ts.evaluators.DetectionEvaluator(geometry.value) if task == "detection" else None
        )
        augmentations = augment and [one for text in augment for one in _augmentations(text)]
        evaluation = ts.maite.evaluate(
            loaded,
            case,
            evaluator,
            augmentations=augmentations or None,
            store=destination,
            reset=reset,
            executor=executor.value,
            workers=workers,
            gpus_per_worker=gpus_per_worker or 0,
        )
    Output(store, no_store, where, by, plots, as_json).report(
        evaluation, destination, is_stored=True
    )


def _case(dataset: str, split: str | None, images: Path | None) -> Any:
    from truthset._cli.objects import load_object, names_an_object
    from truthset._tasks.detection.recognising import format_of, image_folder, read_dataset

    path = Path(dataset)
    if not path.exists() and names_an_object(dataset):
        if split or images:
            raise InputError(f"--split and --images are for files, and {dataset} is an object")
        loaded = load_object(dataset, "DATASET")
        return loaded if isinstance(loaded, ts.TestCase) else ts.maite.from_dataset(loaded)
    kind = format_of(path)
    if kind == "coco":
        images = (
            image_folder(path, read_dataset(path, kind, split=split))
            if images is None
            else images.absolute()
        )
    return read_dataset(path, kind, split=split, images=images)


def _torchvision(
    name: str,
    task: str,
    weights: str | None,
    classes: str | None,
    device: str | None,
    batch_size: int | None,
    options: dict[str, Any],
) -> Any:
    from truthset._torchvision.building import task_of

    if task_of(name) != task:
        raise InputError(f"{name} is a model for {task_of(name)}, but the dataset is for {task}")
    options = {
        "index2label": class_names(classes),
        "device": device or "cpu",
        "batch_size": batch_size,
    } | options
    return ts.models.torchvision(name, weights, **options)


def _renames(given: list[str] | None) -> dict[str, str]:
    pairs = [text.partition("=") for text in given or ()]
    if wrong := [old for old, equals, _ in pairs if not equals]:
        raise InputError(
            f"--rename cannot be {wrong[0]!r}: it takes OLD=NEW, as in motorcycle=motorbike"
        )
    return {old: new for old, _, new in pairs}


def _augmentations(text: str) -> list[Any]:
    from truthset._cli.objects import load_object

    loaded = None if text == "none" else load_object(text, "--augment")
    return list(loaded) if isinstance(loaded, list | tuple) else [loaded]
