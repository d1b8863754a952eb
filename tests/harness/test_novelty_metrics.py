"""`NoveltyEvaluator`, against sail-on-client's published numbers and against plain loops."""

import statistics

import numpy as np
import pytest
from blind_support import (
    CLIENTS_UNKNOWN_COLUMNS,
    PUBLISHED_TESTS,
    SAIL_ON,
    published,
    published_metrics,
)
from sklearn.metrics import normalized_mutual_info_score

import truthset as ts
from support import needs_shared, truthset, truthset_json
from truthset._core.results.evaluation import run_of
from truthset.evaluators import NoveltyEvaluator
from truthset.formats import (
    NoveltyGroundTruth,
    NoveltyInference,
    NoveltySample,
    read_sail_on,
    read_sail_on_predictions,
)
from truthset_evaluators.novelty.ranking import NO_RANK, ScoreRows
from truthset_schemas.results import Results


def stream(count=700, seed=0):
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        novel = bool(number > count // 3 and random.random() < 0.4)
        label = int(random.choice([4, -2]) if novel else random.integers(4))
        scores = (random.integers(0, 5, 5) / 4).tolist()  # Many ties.
        inference = NoveltyInference(round(random.random() * number / count, 1), scores, scores[:3])
        sample = NoveltySample(f"s{number}", number // 50, novel)
        rows.append((sample, NoveltyGroundTruth(novel, label), inference))
    return rows


def score(rows, store=None, **settings):
    case = ts.TestCase("stream", [row[:2] for row in rows])
    found = ts.Predictions("agent", [row[2] for row in rows])
    return ts.evaluate(found, case, NoveltyEvaluator(**settings), store=store)


@needs_shared
@pytest.mark.parametrize("test", PUBLISHED_TESTS)
def test_every_published_value_matches(test):
    domain = published()[test]["domain"]
    case = read_sail_on(SAIL_ON / "OND" / domain / f"{test}_single_df.csv")
    baseline = None
    if (path := SAIL_ON / "canned" / f"{test}_baseline_classification.csv").exists():
        found = read_sail_on_predictions({"classification": path}, case)
        baseline = ts.evaluate(found, case, NoveltyEvaluator())
    evaluator = NoveltyEvaluator(unknown_column=CLIENTS_UNKNOWN_COLUMNS[domain], baseline=baseline)
    metrics = ts.evaluate(
        read_sail_on_predictions(SAIL_ON / "canned", case), case, evaluator
    ).metrics
    expected = published_metrics(test, "evaluate", "evaluate_round_wise", "on_novel")
    ours = {name: value for name, value in metrics.items() if not name.startswith("nmi")}
    numbers = {name: value if value is None else float(value) for name, value in expected.items()}
    assert ours == pytest.approx(numbers, abs=1e-9)


@needs_shared
def test_the_unknown_column_comes_from_the_test():
    columns = {
        read_sail_on(SAIL_ON / "OND" / one["domain"] / f"{test}_single_df.csv")[0][1].unknown_column
        for test, one in published().items()
    }
    assert columns == {1, 89, 51}


@pytest.mark.parametrize("seed", range(3))
def test_the_metrics_equal_plain_loops(seed):
    rows = stream(seed=seed)
    metrics, truth, said = score(rows).metrics, [r[1] for r in rows], [r[2] for r in rows]
    first = next(at for at, one in enumerate(truth, 1) if one.novel)
    order = [sorted(range(5), key=lambda c, one=one: -one.classification[c]) for one in said]
    right = [one.label in ranked[:3] for one, ranked in zip(truth, order, strict=True)]
    windows = [statistics.mean(right[at : at + 100]) for at in range(first, len(rows) - 99)]
    on_novel = [one.detection for one, true in zip(said, truth, strict=True) if true.novel]
    clusters = [np.argmax(one.characterization) for one in said]
    expected = {
        "m_num_stats/GT_indx": first,
        "m_num/0.5": next(at for at, one in enumerate(on_novel, 1) if one >= 0.5),
        "m_acc/pre_top3": round(statistics.mean(right[:first]), 5),
        "m_acc/asymptotic_600_top3": round(statistics.mean(right[-600:]), 5),
        "m_acc/post_mean_top3": statistics.mean(windows),
        "m_acc/post_std_top3": statistics.stdev(windows),
        "m_ndp/TP_0.5": sum(t.novel and s.classification[4] > 0.5 for _, t, s in rows),
        "m_acc_failed/top3_FP_0.3": sum(
            not fine and not t.novel and s.detection > 0.3
            for fine, (_, t, s) in zip(right, rows, strict=True)
        ),
        "nmi": normalized_mutual_info_score([one.label for one in truth], clusters),
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_rows_of_any_width_are_ranked_as_a_stable_sort_ranks_them(seed):
    random = np.random.default_rng(seed)
    rows = [random.integers(-2, 3, width) / 2 for width in random.integers(1, 7, 200)]
    labels = random.integers(-1, 8, len(rows))
    scores = ScoreRows(np.concatenate(rows), np.cumsum([0, *map(len, rows)]))
    orders = [np.argsort(-row, kind="stable").tolist() for row in rows]
    assert scores.highest().tolist() == [order[0] for order in orders]
    assert scores.ranks(labels).tolist() == [
        order.index(label) + 1 if label in order else NO_RANK
        for order, label in zip(orders, labels, strict=True)
    ]


def test_never_detecting_is_worse_than_detecting_last():
    def delay(last):
        rows = [
            (NoveltySample(str(n)), NoveltyGroundTruth(n > 0), NoveltyInference(last * (n == 3)))
            for n in range(4)
        ]
        return score(rows).metrics["m_num/0.5"]

    assert (delay(1.0), delay(0.0)) == (3, 4)


def test_what_is_undefined_is_none():
    metrics = score(stream()[:30]).metrics
    undefined = "m_num/0.5", "m_ndp_post/TP_0.5", "m_acc/post_top1", "m_acc/pre_std_top1"
    assert [metrics[name] for name in undefined] == [None] * 4
    assert -1 not in metrics.values()


def test_the_only_novel_sample_may_be_last():
    rows = stream()
    last = next(at for at, row in enumerate(rows) if row[1].novel)
    metrics = score(
        rows[: last + 1], baseline=dict.fromkeys(["m_acc/pre_top1", "m_acc/pre_top3"], 0)
    ).metrics
    assert metrics["m_num_stats/GT_indx"] == last + 1
    assert metrics["m_acc/post_top1"] is metrics["m_nrp/M_nrp_post_top1"] is None


def test_a_stored_slice_equals_its_samples_scored_anew(tmp_path):
    rows = stream()
    settings = {"unknown_column": 2, "baseline": score(stream(seed=1))}
    stored = ts.Store(tmp_path).evaluation(score(rows, tmp_path, **settings).id)
    slices = [*stored.by("novelty").values(), stored.by("round")[7], stored.where("round % 2 = 0")]
    for part in slices:
        again = score([(one.sample, one.ground_truth, one.inference) for one in part], **settings)
        assert part.metrics == again.metrics
        assert part.plots == again.plots
    assert set(stored.where("false").metrics.values()) == {None}
    shown = truthset_json("show", "agent", "--store", tmp_path, "--by", "round")
    assert shown["slices"][7]["metrics"]["m_acc/full_top1"] == slices[2].score


@pytest.mark.parametrize("seed", range(3))
def test_a_draw_with_repeats_equals_copies_of_its_samples(seed):
    rows = stream(seed=seed)
    draw = np.sort(np.random.default_rng(seed).integers(0, len(rows), len(rows)))
    whole = run_of(score(rows))[0].scored.results
    copies = [
        (NoveltySample(str(at), rows[row][0].round), *rows[row][1:]) for at, row in enumerate(draw)
    ]
    assert NoveltyEvaluator().aggregate(Results(whole, draw)) == score(copies).metrics
    assert NoveltyEvaluator().aggregate(list(Results(whole, draw))) == score(copies).metrics


def test_each_sample_is_a_match_of_its_highest_class_with_its_true_one(tmp_path):
    rows = stream(60)
    stored = ts.Store(tmp_path).evaluation(score(rows, tmp_path).id)
    pairs = [(int(np.argmax(said.classification)), truth.label) for _, truth, said in rows]
    assert [(one.matches[0].source, one.matches[0].target) for one in stored] == pairs
    assert (
        truthset("report", "agent", "--store", tmp_path, "--output", tmp_path / "r.html").returncode
        == 0
    )


def test_the_table_shows_the_main_metrics_and_json_all(tmp_path):
    metrics = score(stream(), tmp_path).metrics
    lines = truthset("show", "agent", "--store", tmp_path).stdout.splitlines()
    assert len(lines) < 20
    assert {"m_num/0.5", "m_acc/post_top1", "nmi"} < {line.partition(" ")[0] for line in lines}
    assert f"and {len(metrics) - 12} more, which --json prints" in lines
    assert truthset_json("show", "agent", "--store", tmp_path)["metrics"] == metrics


def test_novelty_is_plotted_over_the_rounds():
    rows = stream()
    plot = score(rows).plots[0]
    curves = {curve.label: curve for curve in plot.curves}
    assert list(curves["Novel (truth)"].x) == list(range(14))
    assert curves["Novel (truth)"].y[13] == statistics.mean(row[1].novel for row in rows[650:])


def test_a_class_with_no_column_is_warned_of_and_a_missing_unknown_column_refused():
    rows = [(NoveltySample("a"), NoveltyGroundTruth(True, 7), NoveltyInference(1, [0.5, 0.5]))]
    with pytest.warns(ts.TruthsetWarning, match="no score for the true class of 1 sample"):
        assert score(rows).score == 0
    with pytest.raises(ts.TruthsetError, match="2 class scores, but the unknown column is 31"):
        score(rows, unknown_column=31)
