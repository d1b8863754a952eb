"""`truthset harness serve`."""

from __future__ import annotations

import typing
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import truthset as ts
from truthset._cli.options import SetOption, StoreOption
from truthset._cli.plugins import parsed_settings
from truthset._io.extras import optional_module
from truthset_schemas.errors import InputError

if TYPE_CHECKING:
    from truthset.harness import BlindCase

# For each built-in task: its evaluator, and the module and the name of its usual inference.
_TASKS = {
    "classification": ("ClassificationEvaluator", "formats", "ClassificationInference"),
    "detection": ("DetectionEvaluator", "formats", "CocoInference"),
    "novelty": ("NoveltyEvaluator", "formats", "NoveltyInference"),
    "scene-graph": ("SceneGraphEvaluator", "scene_graph", "SceneGraphPrediction"),
    "segmentation": ("SegmentationEvaluator", "formats", "SegmentationInference"),
    "sound-events": ("SoundEventEvaluator", "sound", "ClipPrediction"),
}


def serve(
    data_dir: Annotated[
        Path | None,
        typer.Argument(metavar="DATA_DIR", help="Holds <protocol>/<domain>/<test>_single_df.csv."),
    ] = None,
    port: Annotated[int, typer.Option(metavar="N", help="0 takes any that is free.")] = 8340,
    host: Annotated[str, typer.Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
    store: StoreOption = None,
    token: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", envvar="TRUTHSET_HARNESS_TOKEN", help="Every request must carry this."
        ),
    ] = None,
    allow_hint: Annotated[
        list[str] | None,
        typer.Option(metavar="HINT", help="red_light, or KEY=MOST. Repeatable."),
    ] = None,
    opaque_ids: Annotated[
        bool, typer.Option("--opaque-ids", help="Serve ids that say nothing of the true ones.")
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
        typer.Option(metavar="N", help="The classification's column for unknown, the id being 0."),
    ] = None,
    case: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Serve blind a stored case, or a BlindCase as module:object. Repeatable.",
        ),
    ] = None,
    evaluator: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="What scores the stored cases: a task, or module:object."
        ),
    ] = None,
    settings: SetOption = None,
    inference: Annotated[
        str | None,
        typer.Option(metavar="MODULE:CLASS", help="What agents post. By default, the evaluator's."),
    ] = None,
    hide: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="A field of their samples to withhold. Repeatable."),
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
    kept = ts.Store(store)
    cases = [
        _blind_case(name, kept, evaluator, parsed_settings(settings), inference, hide or [])
        for name in case or ()
    ]
    sources = Sources(data_dir and data_dir.absolute(), cases=cases)
    running.serve(sources, rules, kept, host, port, token)


def _blind_case(
    name: str,
    store: ts.Store,
    evaluator: str | None,
    settings: Mapping[str, Any],
    inference: str | None,
    hide: list[str],
) -> BlindCase:
    from truthset._cli.objects import import_object, load_object, names_an_object

    if names_an_object(name) and not store.versions(name):
        blind: BlindCase = load_object(name, "--case")
        return blind
    if evaluator is None:
        raise InputError(f"--case {name} needs --evaluator: {', '.join(_TASKS)}, or module:object")
    scorer, posted = _scorer(evaluator, settings)
    if inference is not None:
        posted = import_object(inference, "--inference")
    if posted is None:
        raise InputError(
            f"--evaluator {evaluator} does not say what agents post: annotate the inference of its "
            "evaluate_sample, or give --inference module:Class"
        )
    return ts.harness.BlindCase(store.test_case(name), scorer, posted, hide=hide)


def _scorer(name: str, settings: Mapping[str, Any]) -> tuple[Any, Any]:
    """The evaluator, and the class of inference that it names, if any."""
    from truthset._cli.objects import load_evaluator

    if name in _TASKS:
        cls, module, posted = _TASKS[name]
        scorer = load_evaluator(f"truthset.evaluators:{cls}", settings)
        return scorer, getattr(getattr(ts, module), posted)
    scorer = load_evaluator(name, settings)
    try:
        hints = list(typing.get_type_hints(scorer.evaluate_sample).values())
    except (NameError, AttributeError):
        hints = []
    named = (one for one in hints if isinstance(one, type) and issubclass(one, ts.Inference))
    return scorer, next(named, None)
