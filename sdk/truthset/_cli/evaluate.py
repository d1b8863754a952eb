"""`truthset evaluate`: a command for each task, registered evaluator and `module:Class`."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import truthset as ts
from truthset._cli import options
from truthset._cli.loading import (
    BUILT_IN_COMMANDS,
    EVALUATOR_GROUP,
    existing_store,
    is_object_path,
    load_evaluator,
    stored_tests,
    task_evaluator,
    task_for_command,
    user_code,
)
from truthset._cli.metadata import MetadataJoin, MetadataOnOption, MetadataOption
from truthset._cli.report import build_report, print_new
from truthset._core.tasks import Task, entry_points, installed_tasks, task_of
from truthset._io.progress import Activity
from truthset._io.terminal import printable
from truthset._tasks.options import SetOption, parse_settings
from truthset_schemas.declarations import is_built_in
from truthset_schemas.errors import ParameterError, UsageError, listed, shown

# Only the generic command has these options, which are passed on to `truthset.evaluate`.
_RUN_OPTIONS = ("workers", "concurrency", "retries", "on_failure", "reset")


class EvaluateGroup(TyperGroup):
    """Builds a command when it is asked for, so that running one task imports no other."""

    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        del self.commands

    @functools.cached_property
    def commands(self) -> dict[str, Any]:  # type: ignore[override]
        """The built-in tasks' commands."""
        return {name: self.get_command(None, name) for name in BUILT_IN_COMMANDS}

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """Return the command of this name, or None."""
        if is_object_path(cmd_name):
            return _generic_command(cmd_name, cmd_name)
        task = task_for_command(cmd_name)
        if task is not None and task.command is not None:
            return _build_command(cmd_name, task.command, inspect.getdoc(task.command))
        if places := entry_points(EVALUATOR_GROUP).get(cmd_name):
            return _generic_command(cmd_name, places[0])
        return task and _generic_command(cmd_name, f"the {task.name} task's evaluator", task)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands in the help. Other packages are not imported for this."""
        rows = {name: command.get_short_help_str(100) for name, command in self.commands.items()}
        for name, places in (*installed_tasks().items(), *entry_points(EVALUATOR_GROUP).items()):
            rows.setdefault(printable(name), printable(f"Score with {places[0]}."))
        with formatter.section("Commands"):
            formatter.write_dl(list(rows.items()))


def _generic_command(name: str, origin: str, task: Task | None = None) -> Any:
    def prepare(
        truth: Annotated[Path, typer.Argument(metavar="TRUTH")],
        predictions: Annotated[Path, typer.Argument(metavar="PREDICTIONS")],
        settings: SetOption = None,
        id_column: Annotated[
            str | None,
            typer.Option(metavar="NAME", help="The column of ids, if the files are tables."),
        ] = None,
    ) -> tuple[Any, ...]:
        arguments = parse_settings(settings)
        if task is None:
            evaluator = load_evaluator(name, arguments, "the evaluator")
        else:
            evaluator = task_evaluator(task, arguments)
        if not isinstance(evaluator, ts.Evaluator):
            raise UsageError(f"{name} gives {shown(evaluator)}, not a truthset.Evaluator")
        return *read_files(evaluator, truth, predictions, task, id_column), evaluator

    return _build_command(name, prepare, printable(f"Score with {origin}."), is_generic=True)


def _build_command(
    name: str, prepare: Callable[..., Any], summary: str | None, *, is_generic: bool = False
) -> Any:
    """Make a command that has the parameters of `prepare` and the shared options."""
    declared, shared = _parameters(prepare), _parameters(_evaluate)
    for unused in ("prepare", *(() if is_generic else _RUN_OPTIONS)):
        del shared[unused]
    if "metadata" in declared:  # The task's reader puts the table in the test case itself.
        del shared["metadata"]
    if repeated := declared.keys() & shared.keys():
        raise UsageError(
            f"the command {name!r} declares {listed(sorted(repeated))}, which truthset adds itself"
        )

    def command(**values: Any) -> None:
        arguments = {key: values.pop(key) for key in declared}
        if "metadata" in declared and values["metadata_on"]:  # It can join only by id.
            values["metadata"], arguments["metadata"] = arguments["metadata"], None
        _evaluate(functools.partial(_call_command, name, prepare, arguments), **values)

    parameters = declared | shared
    vars(command)["__signature__"] = inspect.Signature(list(parameters.values()))
    command.__annotations__ = {key: value.annotation for key, value in parameters.items()}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, cls=options.Command, help=summary)(command)
    return typer.main.get_command(app)


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A function's parameters, made keyword-only and with their annotations resolved."""
    # On Python 3.10, get_type_hints would hide an option inside Optional if its default is None.
    return {
        name: parameter.replace(
            kind=parameter.KEYWORD_ONLY,
            annotation=str if parameter.annotation is parameter.empty else parameter.annotation,
        )
        for name, parameter in inspect.signature(function, eval_str=True).parameters.items()
    }


def _call_command(name: str, prepare: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    result = prepare(**arguments)
    kinds = ts.TestCase, ts.Predictions, ts.Evaluator
    if not (isinstance(result, tuple) and len(result) > 2 and all(map(isinstance, result, kinds))):
        raise UsageError(
            f"the command {name!r} must return a TestCase, Predictions and an Evaluator, not "
            f"{shown(result)}"
        )
    return result


def _evaluate(
    prepare: Callable[[], tuple[Any, ...]],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            callback=options.not_blank,
            help="The model's name. By default, that of the predictions' file.",
        ),
    ] = None,
    model_version: Annotated[
        str | None,
        typer.Option(metavar="VERSION", callback=options.not_blank, help="The model's version."),
    ] = None,
    on_tests: options.OnOption = None,
    trust_ids: options.TrustIdsOption = False,
    step: options.StepOption = None,
    tags: options.TagOption = None,
    metadata: MetadataOption = None,
    metadata_on: MetadataOnOption = None,
    where: options.WhereOption = None,
    by: options.ByOption = None,
    workers: Annotated[int, typer.Option(metavar="N", help="Processes to score with.")] = 1,
    concurrency: Annotated[
        int, typer.Option(metavar="N", help="Calls of the evaluator to run at once.")
    ] = 1,
    retries: Annotated[
        int, typer.Option(metavar="N", help="How often to retry a call that raises.")
    ] = 0,
    on_failure: Annotated[
        str,
        typer.Option(metavar="raise|record", help="With record, continue after a failed sample."),
    ] = "raise",
    reset: Annotated[bool, typer.Option("--reset", help="Do not reuse saved results.")] = False,
    plots: options.PlotsOption = False,
    store: options.StoreOption = None,
    no_store: options.NoStoreOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Read, score, store and print. Its parameters, but the first, are the shared options."""
    from truthset._core.results.evaluators import version_of
    from truthset_schemas.models import predicted_content, predictions_from_content

    join = MetadataJoin(metadata, metadata_on)
    report: dict[str, Any] = {}

    def make_report(evaluation: ts.Evaluation) -> None:
        report.update(report or build_report(evaluation, where, by, plots=plots))

    def review(evaluation: ts.Evaluation) -> None:
        """A bad --where or --by stores nothing, unless the results would be costly to lose."""
        if version_of(evaluator) is None:
            make_report(evaluation)

    destination = None if no_store else join.store(store, review)
    tag_values = options.parse_tags(tags)
    if trust_ids and on_tests is None:
        raise ParameterError("trust_ids", "needs --on, the stored test case to join")
    tests = None if on_tests is None else stored_tests(existing_store(store), on_tests)
    with contextlib.redirect_stdout(sys.stderr):  # Keeps users' prints out of the report.
        with Activity("reading"), _reading_for(tests, trust_ids):
            case, predictions, evaluator, *callbacks = prepare()
        predictions = predictions_from_content(
            model or predictions.name,
            predicted_content(predictions),
            model_version or predictions.version,
        )
        if tests is not None:
            from truthset._core.running.rescoring import predictions_for

            predictions = predictions_for(tests, predictions, case, trust_ids=trust_ids)
            case = tests
        evaluation = ts.evaluate(
            predictions,
            case,
            evaluator,
            store=destination,
            workers=None if workers == 1 else workers,  # None is the same, and skips validation.
            concurrency=concurrency,
            retries=retries,
            on_failure=typing.cast(Any, on_failure),
            reset=reset,
            step=step,
            tags=tag_values,
        )
    evaluation = join(evaluation)
    make_report(evaluation)
    print_new(report, evaluation, destination, plots=plots, as_json=as_json)
    for callback in callbacks:
        callback(evaluation)


def _reading_for(tests: Any, trust_ids: bool) -> contextlib.AbstractContextManager[None]:
    """With --on, the predictions need cover only the stored samples."""
    if tests is None:
        return contextlib.nullcontext()
    from truthset._core.running.rescoring import part_for
    from truthset._io.subsets import cutting_cases

    return cutting_cases(functools.partial(part_for, tests, trust_ids=trust_ids))


def read_files(
    evaluator: ts.Evaluator,
    truth: Path,
    predictions: Path,
    task: Task | None = None,
    id_column: str | None = None,
) -> tuple[ts.TestCase[Any, Any], ts.Predictions[Any]]:
    """Read the ground truth and the predictions, by the first of these that applies.

    1. The evaluator's `read_files` method.
    2. As tables, if `evaluate_sample` is annotated with data classes that are not its task's.
    3. Its task's readers.
    4. The readers of detection.
    """
    title = type(evaluator).__name__
    task, classes = task or task_of(evaluator), annotated_classes(evaluator.evaluate_sample)
    is_for_task = (
        task is not None
        and task.read_ground_truth is not None
        and classes in (None, annotated_classes(task.evaluator.evaluate_sample))
    )
    if classes is not None and not (is_for_task or hasattr(evaluator, "read_files")):
        from truthset._core.from_table import read_typed_files

        return read_typed_files(truth, predictions, classes, None, id_column)
    if id_column is not None:
        raise ParameterError("id_column", f"does not apply, since {title} has its own readers")
    if hasattr(evaluator, "read_files"):
        return _call_reader(f"{title}.read_files", evaluator.read_files, truth, predictions)
    if task is not None and is_for_task:
        read = functools.partial(_read_for_task, task)
        return _call_reader(f"the {task.name} task's readers", read, truth, predictions)
    from truthset._tasks.detection.any_format import format_of
    from truthset._tasks.detection.task import TASK

    kind = format_of(truth)
    if kind == "folders" or (kind == "coco" and ".json" not in truth.suffixes):
        raise UsageError(
            f"{title} does not say how to read {truth}, which is not COCO, YOLO or VOC: give it a "
            "read_files method, or annotate evaluate_sample's parameters with your own types"
        )
    return _read_for_task(TASK, truth, predictions)


def _read_for_task(task: Any, truth: Path, predictions: Path) -> tuple[Any, Any]:
    case = task.read_ground_truth(truth)
    return case, task.read_predictions(predictions, case)


def _call_reader(
    title: str, read: Callable[[Path, Path], Any], truth: Path, predictions: Path
) -> tuple[Any, Any]:
    with user_code(f"{title} failed on {truth} and {predictions}"):
        result = read(truth, predictions)
    if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], ts.Predictions):
        return result
    raise UsageError(f"{title} must return a TestCase and Predictions, not {shown(result)}")


def annotated_classes(method: Callable[..., Any]) -> list[Any] | None:
    """The three classes that `evaluate_sample` is annotated with, if they are the user's own."""
    try:
        hints = typing.get_type_hints(method)
    except NameError:  # The types are imported only for type checkers.
        return None
    names = [name for name in inspect.signature(method).parameters if name != "self"]
    classes: list[Any] = [hints.get(name) for name in names[:3]]
    bases = ts.TestSample, ts.GroundTruth, ts.Inference
    is_annotated = len(classes) == 3 and all(
        isinstance(cls, type) and issubclass(cls, base)
        for cls, base in zip(classes, bases, strict=True)
    )
    return classes if is_annotated and not all(map(is_built_in, classes[1:])) else None
