"""The vectorized bootstrap gives what scoring each draw's samples would."""

import numpy as np
import pytest
from test_against_scikit_learn import Output, Row, Truth

import truthset as ts
from truthset.analysis import compare
from truthset.analysis._bootstrap import Bootstrap
from truthset.analysis._metrics import subset_of
from truthset.analysis._statistics import make_statistic
from truthset.evaluators import ClassificationEvaluator
from truthset_evaluators.resampling import MetricKey


def scored(truth, scores, **options):
    case = ts.TestCase("c", [(Row(row), Truth(label)) for row, label in enumerate(truth)])
    found = ts.Predictions("m", map(Output, scores))
    return ts.evaluate(found, case, ClassificationEvaluator(**options))


def numbers_of(evaluation):
    rows = [(None, evaluation.metrics), *evaluation.labels.items()]
    return {MetricKey(name, label): value for label, row in rows for name, value in row.items()}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel"])
def test_every_metric_of_a_draw_with_tied_scores_and_rare_classes(kind, seed):
    random, count = np.random.default_rng(seed), 8 + 15 * seed
    scores = random.integers(0, 6, (count, 7)) / 5
    if kind == "binary":
        evaluation = scored(
            [0, 1, *random.integers(0, 2, count - 2).tolist()], scores[:, 0].tolist()
        )
    elif kind == "multiclass":
        evaluation = scored(random.integers(0, 6, count).tolist(), scores.tolist(), top_k=[1, 3])
    else:
        truth = [np.flatnonzero(row).tolist() for row in random.random((count, 6)) < 0.3]
        evaluation = scored(truth, scores.tolist())
    keys = list(numbers_of(evaluation))
    weights = np.vstack([Bootstrap(seed=seed).weights(np.arange(count), 0, 9), np.eye(2, count)])
    drawn = make_statistic(evaluation, keys).compute(weights.astype(np.int64))
    for counts, values in zip(weights.astype(np.int64), drawn, strict=True):
        expected = numbers_of(subset_of(evaluation, np.repeat(np.arange(count), counts)))
        found = {key: None if np.isnan(one) else one for key, one in zip(keys, values, strict=True)}
        assert {key: found[key] for key in keys if key in expected} == pytest.approx(
            {key: expected[key] for key in keys if key in expected}, abs=1e-12
        )


def test_checking_a_spread_of_many_classes_gives_the_intervals_of_checking_all(monkeypatch):
    random = np.random.default_rng(0)
    truth = random.integers(0, 40, 400)
    before, after = (
        scored(truth.tolist(), (random.random((400, 40)) + np.eye(40)[truth] * skill).tolist())
        for skill in (0.4, 0.7)
    )
    of_all = compare(before, after, draws=100).labels
    assert sum(one.interval is not None for one in of_all.values()) > 20
    monkeypatch.setattr("truthset.analysis._bootstrap._CHECKS", 5)
    assert compare(before, after, draws=100).labels == of_all
