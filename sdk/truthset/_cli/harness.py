"""`truthset harness serve`."""

from __future__ import annotations

import typing
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import truthset as ts
from truthset._cli import loading
from truthset._cli.options import StoreOption
from truthset._core.tasks import task_of
from truthset._io.extras import optional_module
from truthset._tasks.options import SetOption, parse_settings
from truthset_schemas.errors import InputError

if TYPE_CHECKING:
    from truthset.harness import BlindCase


def serve(
    data_dir: Annotated[
        Path | None,
        typer.Argument(metavar="DATA_DIR", help="Holds <protocol>/<domain>/<test>_single_df.csv."),
    ] = None,
    port: Annotated[int, typer.Option(metavar="N", help="The port. 0 picks a free one.")] = 8340,
    host: Annotated[str, typer.Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
    store: StoreOption = None,
    token: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            envvar="TRUTHSET_HARNESS_TOKEN",
            help="A token that every request must carry.",
        ),
    ] = None,
    allow_hint: Annotated[
        list[str] | None,
        typer.Option(metavar="HINT", help="red_light, or KEY=MOST. Repeatable."),
    ] = None,
    opaque_ids: Annotated[
        bool, typer.Option("--opaque-ids", help="Serve ids that do not reveal the true ones.")
    ] = False,
    attempts: Annotated[
        int | None, typer.Option(metavar="N", help="How many sessions may take each test.")
    ] = None,
    scores: Annotated[
        str, typer.Option(metavar="rounds|final|none", help="When agents may see scores.")
    ] = "rounds",
    rounds_only: Annotated[
        bool, typer.Option("--rounds-only", help="Never serve a whole test at once.")
    ] = False,
    unknown_column: Annotated[
        int | None,
        typer.Option(metavar="N", help="The column of the unknown class. The id is column 0."),
    ] = None,
    case: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A stored test case to serve, or a BlindCase as module:object. Repeatable.",
        ),
    ] = None,
    evaluator: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The stored cases' evaluator: a task, or module:object."),
    ] = None,
    settings: SetOption = None,
    inference: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE:CLASS", help="The type that agents post. By default, the evaluator's."
        ),
    ] = None,
    hide: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="A field of the samples to withhold. Repeatable."),
    ] = None,
) -> None:
    """Serve tests over SAIL-ON's protocol, and store each finished one as an evaluation."""
    if data_dir is None and not case:
        raise InputError("there is nothing to serve: give DATA_DIR, or --case")
    if not case and (evaluator or inference or hide or settings):
        raise InputError("--evaluator, --set, --inference and --hide are for a stored --case")
    for module in ("fastapi", "uvicorn", "python_multipart"):
        optional_module(module, "server")
    from truthset.harness._catalog import Sources
    from truthset.harness._server import running

    rules = ts.harness.Rules(
        hints=allow_hint or (),
        opaque_ids=opaque_ids,
        attempts=attempts,
        scores=typing.cast(Any, scores),
        whole_set=not rounds_only,
        unknown_column=unknown_column,
    )
    opened = ts.Store(store)
    cases = [
        _blind_case(name, opened, evaluator, parse_settings(settings), inference, hide or [])
        for name in case or ()
    ]
    sources = Sources(data_dir and data_dir.absolute(), cases=cases)
    running.serve(sources, rules, opened, host, port, token)


def _blind_case(
    name: str,
    store: ts.Store,
    evaluator: str | None,
    settings: Mapping[str, Any],
    inference: str | None,
    hide: list[str],
) -> BlindCase:
    if loading.is_object_path(name) and not store.versions(name):
        case: BlindCase = loading.load_object(name, "--case")
        return case
    if evaluator is None:
        tasks = ", ".join(loading.BUILT_IN_COMMANDS)
        raise InputError(f"--case {name} needs --evaluator: {tasks}, or module:object")
    task = loading.task_for_command(evaluator)
    if task is None:
        instance = loading.load_evaluator(evaluator, settings)
    else:
        instance = loading.task_evaluator(task, settings)
    if inference is None:
        posted = (task and task.inference) or _inference_class(instance)
    else:
        posted = loading.import_object(inference, "--inference")
    if posted is None:
        raise InputError(
            f"--evaluator {evaluator} does not say what agents post: annotate the inference of its "
            "evaluate_sample, or give --inference module:Class"
        )
    return ts.harness.BlindCase(store.test_case(name), instance, posted, hide=hide)


def _inference_class(evaluator: Any) -> Any:
    """The class of inference that `evaluate_sample` is annotated with, or else its task's."""
    try:
        hints = list(typing.get_type_hints(evaluator.evaluate_sample).values())
    except (NameError, AttributeError):
        hints = []
    classes = (hint for hint in hints if isinstance(hint, type) and issubclass(hint, ts.Inference))
    task = task_of(evaluator)
    return next(classes, task and task.inference)
