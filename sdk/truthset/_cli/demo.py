"""`truthset demo`."""

from __future__ import annotations

import shlex

import truthset as ts
from truthset._cli.options import JsonOption, StoreOption
from truthset._cli.output import bold, print_json, print_table, rounded
from truthset._cli.report import build_report
from truthset._text import printable

_FIELD = "weather"
_QUERIES = (
    "SELECT model, status, count(*) AS n FROM matches JOIN evaluations USING (evaluation_id) "
    "GROUP BY ALL ORDER BY ALL",
    "SELECT model, sample.weather, round(avg(samples.score), 3) AS mean_f1 FROM samples "
    "JOIN evaluations USING (evaluation_id) WHERE tests = 'demo-yard' GROUP BY ALL ORDER BY ALL",
)


def demo(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Draw some images, run two detectors on them, and find where one fails."""
    from truthset._demo.detectors import MODELS
    from truthset._demo.scenes import draw_case

    opened = ts.Store(store)
    case = draw_case(opened.path / "demo-images")
    evaluator = ts.evaluators.DetectionEvaluator()
    evaluations = [ts.evaluate(model, case, evaluator, store=opened) for model in MODELS]
    if as_json:
        reports = [build_report(one, None, [_FIELD]) for one in evaluations]
        print_json({"evaluations": reports, "queries": _QUERIES})
        return

    first, second = evaluations
    others = second.by(_FIELD)
    slices = {value: (part, others[value]) for value, part in first.by(_FIELD).items()}
    rows = [
        [value, str(len(pair[0])), *(rounded(one.score) for one in pair)]
        for value, pair in {"all": (first, second), **slices}.items()
    ]
    print(f"Drew {len(case)} images of balls and crates, and ran two detectors on their pixels.")
    print(printable(f"Both evaluations are in {opened.path}. Their mAP:") + "\n")
    print_table([_FIELD, "images", first.model, second.model], rows, [False, True, True, True])

    value = max(
        slices, key=lambda value: abs((slices[value][0].score or 0) - (slices[value][1].score or 0))
    )
    worse, better = sorted(slices[value], key=lambda one: one.score or 0)
    finding = f"{worse.model} is worse where {_FIELD} = '{value}'"
    print(
        f"\n{bold(finding)}: {rounded(worse.score)} against {rounded(better.score)}.\n\nTry next:"
    )
    option = "" if store is None else f" --store {printable(shlex.quote(str(store)))}"
    print(f"""  truthset show {worse.model} --where "{_FIELD} = '{value}'" --by camera{option}""")
    for query in _QUERIES:
        print(f'  truthset sql "{query}"{option}')
