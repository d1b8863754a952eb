"""`truthset check`."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Annotated, Any

import typer

import truthset as ts
from truthset._cli import options
from truthset._cli.output import bold, print_json, print_table
from truthset._cli.stored import open_evaluations, suggests_evaluator
from truthset._io.terminal import printable
from truthset._tasks.options import SetOption
from truthset_schemas.errors import InputError

FAILED_GATE = 1


def _limit_option(name: str, text: str) -> Any:
    return typer.Option(name, metavar="[METRIC=]NUMBER", help=f"{text} Repeatable.")


@suggests_evaluator
def check(
    reference: options.EvaluationArgument,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[GATES.toml]...", help="Files of gates.")
    ] = None,
    floors: Annotated[list[str] | None, _limit_option("--min", "A floor, as in map=0.4.")] = None,
    ceilings: Annotated[list[str] | None, _limit_option("--max", "A ceiling.")] = None,
    regressions: Annotated[
        list[str] | None,
        _limit_option("--max-regression", "How much worse than the baseline it may be."),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="EVALUATION",
            help="The evaluation to compare with. With no other gate, the score may not be worse.",
        ),
    ] = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="Apply the flags' gates to this slice.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD", help="Apply the flags' gates to each value of a field. Repeatable."
        ),
    ] = None,
    case: options.CaseOption = None,
    label: options.LabelOption = None,
    min_samples: Annotated[
        int | None, typer.Option(metavar="N", help="Fail a slice of fewer samples.")
    ] = None,
    mode: Annotated[
        str | None,
        typer.Option(
            metavar="value|strict|lenient",
            help="What must pass: the value (the default), all of its interval, or some of it.",
        ),
    ] = None,
    lower_is_better: options.DirectionOption = None,
    group_by: options.GroupOption = None,
    max_failures: Annotated[
        int, typer.Option(metavar="N", help="How many recorded failed samples are allowed.")
    ] = 0,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a summary for a pull request.")
    ] = None,
    draws: options.DrawsOption = 1000,
    confidence: options.ConfidenceOption = 0.95,
    seed: options.SeedOption = 0,
    evaluator: options.EvaluatorOption = None,
    settings: SetOption = None,
    store: options.StoreOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Apply gates from TOML files and flags. The status is 1 if any fails."""
    from truthset._cli import gate_reports

    if baseline is not None and not (files or floors or ceilings or regressions):
        regressions = ["0"]
    limits = {"min": floors, "max": ceilings, "max_regression": regressions}
    scope = {"where": where, "case": case, "label": label, "min_samples": min_samples}
    scope |= {"mode": mode, "lower_is_better": lower_is_better, "group_by": group_by}
    gates = [gate for file in files or () for gate in ts.analysis.read_gates(file)]
    gates += _gates_from_flags(limits, scope, by)
    if not gates:
        raise InputError("there is no gate: name a TOML file, or give --min, --max or --baseline")
    evaluation, *others = open_evaluations(store, [reference, baseline], evaluator, settings)
    before = others[0] if others else None
    verdict = ts.analysis.check(
        evaluation,
        gates,
        baseline=before,
        draws=draws,
        confidence=confidence,
        seed=seed,
        max_failures=max_failures,
    )

    if junit is not None:
        _write(junit, gate_reports.junit(verdict, evaluation))
    if markdown is not None:
        _write(markdown, gate_reports.markdown(verdict, evaluation, before))
    if as_json:
        print_json(
            {
                "passed": verdict.passed,
                "evaluation_id": evaluation.id,
                "baseline_id": None if before is None else before.id,
                "outcomes": [
                    vars(outcome) | {"gate": vars(outcome.gate)} for outcome in verdict.outcomes
                ],
                "warnings": verdict.warnings,
            }
        )
    else:
        rows = [
            ["passed" if outcome.passed else "FAILED", outcome.name, outcome.message]
            for outcome in verdict.outcomes
        ]
        against = "" if before is None else f", against {before.model}"
        print_table(["result", "gate", "measured"], rows, [False] * 3)
        print(
            f"\n{bold(verdict.summary)}",
            printable(f"for {evaluation.model} on {evaluation.tests}{against}"),
        )
    raise typer.Exit(0 if verdict else FAILED_GATE)


def _gates_from_flags(
    limits: dict[str, list[str] | None], scope: dict[str, Any], by: list[str] | None
) -> list[ts.analysis.Gate]:
    given = {name: value for name, value in scope.items() if value is not None}
    if not any(limits.values()) and (given or by):
        raise InputError(
            f"--{next(iter(given), 'by').replace('_', '-')} goes with --min, --max or "
            "--max-regression. A gate in a file has a key for it"
        )
    fields: list[str | None] = [*by] if by else [None]
    return [
        ts.analysis.Gate(**_parse_limit(name, text), by=field, **given)
        for name, texts in limits.items()
        for text in texts or ()
        for field in fields
    ]


def _parse_limit(name: str, text: str) -> dict[str, Any]:
    metric, _, written = text.rpartition("=")
    try:
        number = float(written)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(
            f"--{name.replace('_', '-')} cannot be {text!r}: it takes METRIC=NUMBER, as in "
            "map=0.4, or a number for the score"
        )
    return {"metric": metric.strip() or None, name: number}


def _write(path: Path, text: str) -> None:
    """Write in place, not by renaming, since the path may be a pipe or a mounted file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}") from None
