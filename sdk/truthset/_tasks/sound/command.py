"""`truthset evaluate sound-events`."""

from __future__ import annotations

import enum
import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

import truthset as ts
from truthset._cli.flags import with_flags
from truthset._cli.options import (
    ByOption,
    JsonOption,
    ModelOption,
    NoStoreOption,
    PlotsOption,
    SetOption,
    StoreOption,
    WhereOption,
)
from truthset._cli.plugins import parsed_settings
from truthset._cli.scoring import Output, class_names
from truthset._io.progress import Activity
from truthset_schemas.errors import InputError, listed


class Task(str, enum.Enum):
    """What is scored."""

    sound_event_detection = "sound_event_detection"
    sound_event_classification = "sound_event_classification"
    clip_classification = "clip_classification"
    clip_multilabel_classification = "clip_multilabel_classification"


def _file(about: str, *names: str) -> Any:
    return typer.Option(*names, metavar="FILE", help=about)


@with_flags
def sound_events(
    truth: Annotated[
        Path,
        typer.Argument(
            metavar="TRUTH", help="AOEF, or Raven, Audacity or DCASE tables: a file or a folder."
        ),
    ],
    predictions: Annotated[
        Path, typer.Argument(metavar="PREDICTIONS", help="The same, or BirdNET's tables.")
    ],
    model: ModelOption = None,
    where: WhereOption = None,
    by: ByOption = None,
    durations: Annotated[Path | None, _file("A table of filename and duration, for PSDS.")] = None,
    metadata: Annotated[
        Path | None, _file("A table of fields to slice by, with each filename.")
    ] = None,
    label_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The truth's column of classes, or the key of its tags."),
    ] = None,
    prediction_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The predictions' column of classes.")
    ] = None,
    label_map: Annotated[Path | None, _file("Labels and their new names, for both sides.")] = None,
    classes: Annotated[
        str | None, typer.Option(metavar="LIST|FILE", help="The only classes to score.")
    ] = None,
    operating_point: Annotated[
        list[Path] | None, _file("Predictions at another threshold, for PSDS. Repeatable.")
    ] = None,
    task: Annotated[
        Task, typer.Option("--task", metavar="TASK", help=f"One of {', '.join(Task)}.")
    ] = Task.sound_event_detection,
    confidence_threshold: Annotated[
        float | None,
        typer.Option(metavar="SCORE", help="The least score that names a class. By default 0."),
    ] = None,
    window: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="Also score windows of this length. By default, the predictions' own.",
        ),
    ] = None,
    settings: SetOption = None,
    write_aoef: Annotated[Path | None, _file("Also write the evaluation as AOEF.")] = None,
    write_errors: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE|DIR", help="Also write the errors as a Raven table, or one a recording."
        ),
    ] = None,
    plots: PlotsOption = False,
    store: StoreOption = None,
    no_store: NoStoreOption = False,
    as_json: JsonOption = False,
) -> None:
    """Matches, segment, event and window scores, and PSDS, of sounds in recordings."""
    from truthset._tasks.sound.grids import window_grid

    given = {"task": task.value, "confidence_threshold": confidence_threshold, "window": window}
    options: dict[str, Any] = given | parsed_settings(settings)
    known = inspect.signature(ts.sound.SoundEventEvaluator).parameters
    if unknown := options.keys() - known.keys():
        raise InputError(f"--set has no {listed(sorted(unknown))}: it takes {listed(known, 30)}")
    if write_errors is not None and options["task"] in (
        Task.clip_classification,
        Task.clip_multilabel_classification,
    ):
        raise InputError(f"--write-errors lists events, and {options['task']} scores whole clips")
    sides = durations, metadata, label_map, Path(classes) if classes else None
    inputs = {
        one.resolve() for one in (truth, predictions, *sides, *(operating_point or ())) if one
    }
    for output in filter(None, (write_aoef, write_errors)):
        if inputs & {output.resolve(), *output.resolve().parents}:
            raise InputError(f"{output}: it is among the files that are read: write somewhere else")
    destination = None if no_store else ts.Store(store)
    with Activity("reading"):
        case = ts.formats.read_sound_events(
            truth,
            label_column=label_column,
            label_map=label_map,
            classes=class_names(classes),
            durations=durations,
            metadata=metadata,
        )
        found = ts.formats.read_sound_event_predictions(
            predictions,
            case,
            name=model,
            label_column=prediction_column,
            label_map=label_map,
            operating_points=operating_point or (),
        )
    if options["window"] is None and task is Task.sound_event_detection:
        usual = window_grid(found, case)
        if usual is not None:
            options |= {"window": usual[0], "window_hop": options.get("window_hop", usual[1])}
    evaluation = ts.evaluate(found, case, ts.sound.SoundEventEvaluator(**options))
    Output(store, no_store, where, by, plots, as_json).report(
        evaluation, destination, is_stored=False
    )
    if write_aoef is not None:
        ts.formats.write_aoef(evaluation, write_aoef)
    if write_errors is not None:
        ts.formats.write_raven_errors(evaluation, write_errors)
