"""`truthset demo`."""

from __future__ import annotations

import dataclasses
import shlex

import truthset as ts
from truthset._cli.compare import comparison_json, print_headline
from truthset._cli.options import JsonOption, StoreOption
from truthset._cli.output import bold, print_json, print_table, rounded
from truthset._cli.report import build_report
from truthset._cli.weak_slices import print_slices
from truthset._io.terminal import printable

_FIELD, _CONFIDENCE = "weather", 0.95
_QUERIES = (
    "SELECT model, status, count(*) AS n FROM matches JOIN evaluations USING (evaluation_id) "
    "GROUP BY ALL ORDER BY ALL",
    "SELECT model, sample.weather, round(avg(samples.score), 3) AS mean_f1 FROM samples "
    "JOIN evaluations USING (evaluation_id) WHERE tests = 'demo-yard' GROUP BY ALL ORDER BY ALL",
)


def demo(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Run two detectors on drawn images, and compare them."""
    from truthset._cli.demo_data.detectors import MODELS
    from truthset._cli.demo_data.scenes import draw_case
    from truthset.analysis import compare, weak_slices

    opened = ts.Store(store)
    case = draw_case(opened.path / "demo-images")
    evaluator = ts.evaluators.DetectionEvaluator()
    first, second = (ts.evaluate(model, case, evaluator, store=opened) for model in MODELS)
    comparison = compare(first, second, by=_FIELD, confidence=_CONFIDENCE)
    weak = weak_slices(first, limit=3, confidence=_CONFIDENCE)
    if as_json:
        print_json(
            {
                "evaluations": [build_report(one, None, [_FIELD]) for one in (first, second)],
                "comparison": comparison_json(comparison, first, second),
                "weak_slices": list(map(dataclasses.asdict, weak)),
                "queries": _QUERIES,
            }
        )
        return

    rows = [
        [value, str(one.samples), rounded(one.baseline), rounded(one.candidate)]
        for value, one in {"all": comparison, **comparison.slices[_FIELD]}.items()
    ]
    print(f"Drew {len(case)} images of balls and crates, and ran two detectors on their pixels.")
    print(printable(f"Both evaluations are in {opened.path}. Their mAP:") + "\n")
    print_table([_FIELD, "images", first.model, second.model], rows, [False, True, True, True])
    print()
    print_headline(comparison, first, second, _CONFIDENCE)
    print(f"\nA search of every field finds where {first.model} fails:\n")
    print_slices(weak, comparison.metric)

    commands = [
        f"compare {first.model} {second.model} --by camera",
        f"weak-slices {first.model}",
        f"check {second.model} --baseline {first.model} --max-regression 0.01 --min 0.5",
    ]
    for found in weak[:1]:
        finding = bold(f"{first.model} is worse where {found.where}")
        other = second.where(found.where).score
        print(f"{finding}: {rounded(found.value)} against {rounded(other)}.\n")
        commands.append(f'show {first.model} --where "{found.where}" --by camera')
    print("Try next:")
    option = "" if store is None else f" --store {printable(shlex.quote(str(store)))}"
    for command in [*commands, *(f'sql "{query}"' for query in _QUERIES)]:
        print(f"  truthset {command}{option}")
