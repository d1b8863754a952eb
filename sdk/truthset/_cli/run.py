"""`truthset run`."""

from __future__ import annotations

import contextlib
import enum
import functools
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import truthset as ts
from truthset._cli import options
from truthset._cli.loading import is_object_path, load_object
from truthset._cli.metadata import MetadataJoin, MetadataOnOption, MetadataOption
from truthset._cli.report import store_and_print
from truthset._io.extras import optional_module
from truthset._io.progress import Activity
from truthset._tasks.detection import command as detection
from truthset._tasks.detection.command import Geometry
from truthset._tasks.options import (
    ClassesOption,
    IgnoreLabelOption,
    SetOption,
    SplitOption,
    parse_classes,
    parse_numbers,
    parse_pairs,
    parse_settings,
)
from truthset_schemas.errors import InputError

_TORCHVISION = "torchvision:"


class Executor(str, enum.Enum):
    """Where the model runs."""

    local = "local"
    ray = "ray"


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
        typer.Option(
            metavar="TEXT",
            callback=options.not_blank,
            help="Lets later runs reuse a MAITE model's inferences.",
        ),
    ] = None,
    step: options.StepOption = None,
    tags: options.TagOption = None,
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
    max_detections: detection.MaxDetectionsOption = None,
    rules: detection.RulesOption = None,
    truth_format: detection.TruthFormatOption = None,
    track_ids: detection.TrackIdsOption = None,
    polygons: detection.PolygonsOption = False,
    ignore_rotation: detection.IgnoreRotationOption = False,
    angles: detection.AnglesOption = None,
    repeats: detection.RepeatsOption = None,
    ignore_label: IgnoreLabelOption = None,
    batch_size: Annotated[
        int | None, typer.Option(metavar="N", help="Images in each batch.")
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(
            "--device", metavar="DEVICE", help="For torchvision, such as cuda. By default cpu."
        ),
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Do not reuse saved inferences.")] = False,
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
    metadata: MetadataOption = None,
    metadata_on: MetadataOnOption = None,
    where: options.WhereOption = None,
    by: options.ByOption = None,
    plots: options.PlotsOption = False,
    store: options.StoreOption = None,
    no_store: options.NoStoreOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Run a torchvision or MAITE model on a dataset, and score it. The same command resumes."""
    from truthset._tasks.class_lists import read_classes
    from truthset.maite._from_model import MaiteModel, from_model
    from truthset.maite._running import task_of_case

    if executor is Executor.ray:
        optional_module("ray", "ray")  # Fails before the model is loaded.
        if gpus_per_worker is None and str(device).startswith("cuda"):
            gpus_per_worker = 1
    elif workers is not None or gpus_per_worker is not None:
        raise InputError("--workers and --gpus-per-worker are for --executor ray")
    join, tag_values = MetadataJoin(metadata, metadata_on), options.parse_tags(tags)
    destination = None if no_store else join.store(store)
    limits = parse_numbers("max_detections", max_detections)
    reading = {
        "truth_format": truth_format and truth_format.value,
        "track_ids": track_ids,
        "polygons": polygons,
        "ignore_rotation": ignore_rotation,
        "angles": detection.angles_to_read(angles, geometry if Path(dataset).exists() else None),
        "repeats": repeats and repeats.value,
    }
    with contextlib.redirect_stdout(sys.stderr):  # Keeps users' prints out of the report.
        with Activity(f"reading {dataset}"):
            case = _load_dataset(dataset, split, images, ignore_label, reading)
        task, arguments = task_of_case(case), parse_settings(settings)
        if task != "detection" and (geometry is not Geometry.box or limits or rules):
            flag = "--max-detections" if limits else "--rules" if rules else "--geometry"
            raise InputError(f"{flag} is for detection, but the dataset is for {task}")
        is_torchvision, labels = model.startswith(_TORCHVISION), parse_classes(classes)
        with Activity(f"loading {model}"):
            if is_torchvision:
                given = {"index2label": labels, "device": device or "cpu", "batch_size": batch_size}
                loaded = _load_torchvision(model, task, weights, given | arguments)
            elif weights or device:
                raise InputError(
                    "--weights and --device are for torchvision's models. For another model, use "
                    "--set"
                )
            else:
                loaded = load_object(model, "--model", arguments)
        fields: dict[str, Any] = {"name": name, "version": model_version, "batch_size": batch_size}
        fields = {key: value for key, value in fields.items() if value is not None}
        if isinstance(loaded, ts.Model):
            if classes or remap or rename or (batch_size and loaded.batch_size is None):
                raise InputError(
                    f"{model} is a truthset.Model, which names its own classes and says whether "
                    "it takes batches: leave out --classes, --remap, --rename and --batch-size"
                )
            loaded = replace(loaded, **fields)
        else:
            labels = None if is_torchvision else read_classes(labels)
            renames = parse_pairs("--rename", rename, "OLD=NEW, as in motorcycle=motorbike")
            loaded = from_model(loaded, index2label=labels, remap=renames or remap, **fields)
        if isinstance(loaded, MaiteModel) and arguments:
            loaded = replace(loaded, settings=ascii(sorted(arguments.items())))
        evaluator = None
        if task == "detection":
            evaluator = ts.evaluators.DetectionEvaluator(
                geometry.value, max_detections=limits, rules=None if rules is None else rules.value
            )
        augmentations = augment and [item for text in augment for item in _load_augmentations(text)]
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
            step=step,
            tags=tag_values,
        )
    store_and_print(join(evaluation), destination, where, by, plots, as_json, is_stored=True)


def _load_dataset(
    dataset: str,
    split: str | None,
    images: Path | None,
    ignore_label: Any,
    reading: dict[str, Any],
) -> Any:
    """`reading` has the options of the detection readers."""
    from truthset._tasks.detection import any_format

    def refuse(reason: str, **given: Any) -> None:
        if flags := [f"--{name.replace('_', '-')}" for name, value in given.items() if value]:
            raise InputError(f"{dataset} {reason}, so leave out {' and '.join(flags)}")

    path = Path(dataset)
    if not path.exists() and is_object_path(dataset):
        if split or images:
            raise InputError(f"--split and --images are for files, and {dataset} is an object")
        refuse("is an object, not files", ignore_label=ignore_label, **reading)
        loaded = load_object(dataset, "DATASET")
        return loaded if isinstance(loaded, ts.TestCase) else ts.maite.from_dataset(loaded)
    kind = reading["truth_format"] or any_format.format_of(path)
    if images is not None and kind != "coco":
        raise InputError(f"{path}: --images applies only to a COCO file")
    if kind == "folders":
        refuse("is for classification", **reading)
        return ts.formats.read_yolo_classification(path, split=split, ignore_label=ignore_label)
    refuse("is for detection", ignore_label=ignore_label)
    read = functools.partial(any_format.read_detection_dataset, path, split=split, **reading)
    if kind == "coco" and images is None:
        images = any_format.find_image_folder(path, read())
    return read(images=images and images.absolute())


def _load_torchvision(model: str, task: str, weights: str | None, arguments: dict[str, Any]) -> Any:
    from truthset._torchvision.building import task_of

    name = model.removeprefix(_TORCHVISION)
    if task_of(name) != task:
        raise InputError(f"{name} is a model for {task_of(name)}, but the dataset is for {task}")
    return ts.models.torchvision(name, weights, **arguments)


def _load_augmentations(text: str) -> list[Any]:
    loaded = None if text == "none" else load_object(text, "--augment")
    return list(loaded) if isinstance(loaded, list | tuple) else [loaded]
