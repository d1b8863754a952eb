"""The forms in which users' types hold classes and scores."""

import enum
from dataclasses import make_dataclass

import pytest

import truthset as ts
from truthset.annotation import Label, ScoredLabel
from truthset.evaluators import ClassificationEvaluator


class Pet(enum.Enum):
    CAT = "cat"
    DOG = "dog"
    FOX = "fox"


def evaluate(truth, output, labels=None, **options):
    """Each side is a dict of `name: (type, values)`."""
    sides = []
    for base, fields in ((ts.GroundTruth, truth), (ts.Inference, output)):
        cls = make_dataclass(
            f"My{base.__name__}",
            [(name, one[0]) for name, one in fields.items()],
            bases=(base,),
            frozen=True,
        )
        sides.append(list(map(cls, *(one[1] for one in fields.values()))))
    case = ts.TestCase(
        "c", [(ts.Text(str(row)), one) for row, one in enumerate(sides[0])], labels=labels
    )
    return ts.evaluate(
        ts.Predictions("m", sides[1]), case, ClassificationEvaluator(**options), store=ts.Store()
    )


NAMES = ["cat", "dog", "fox"]
TRUE = ["cat", "dog", "fox", "dog"]
SCORES = [[0.7, 0.2, 0.1], [0.5, 0.4, 0.1], [0.1, 0.1, 0.8], [0.2, 0.6, 0.2]]
SAID = ["cat", "cat", "fox", "dog"]
TRUTHS = [
    {"kind": (Label, list(map(Label, TRUE))), "age": (int, [1, 2, 3, 4])},
    {"label": (str, TRUE), "note": (str, "abcd")},
    {"pet": (Pet, list(map(Pet, TRUE)))},
    {"target": (int, list(map(NAMES.index, TRUE)))},
]
OUTPUTS = [
    {"found": (list[ScoredLabel], [list(map(ScoredLabel, NAMES, row))[::-1] for row in SCORES])},
    {"probabilities": (list[float], SCORES), "embedding": (list[float], SCORES[::-1])},
    {"by_name": (dict[str, float], [dict(zip(NAMES, row, strict=True)) for row in SCORES])},
    {"scores": (dict[int, float], [dict(enumerate(row)) for row in SCORES]), "label": (str, SAID)},
]


@pytest.mark.parametrize("truth", TRUTHS)
@pytest.mark.parametrize("output", OUTPUTS)
def test_every_form_gives_the_same_numbers_and_matches(truth, output):
    evaluation = evaluate(truth, output, NAMES, top_k=2)
    assert (
        evaluation.score,
        evaluation.metrics["top_2_accuracy"],
        evaluation.labels["cat"]["precision"],
    ) == (0.75, 1, 0.5)
    stored = ts.Store().evaluation(evaluation.id)
    assert list(stored) == list(evaluation)
    query = (
        "SELECT source_label, target_label, confidence, affinity, status FROM matches WHERE score "
        "= 0"
    )
    assert stored.sql(query).fetchall() == [("cat", "dog", 0.5, 1, "matched")]
    assert evaluation.metrics == evaluate(TRUTHS[0], OUTPUTS[0], top_k=2).metrics


def test_a_match_holds_the_users_own_objects():
    evaluation = evaluate(TRUTHS[0], OUTPUTS[0])
    one = evaluation[1]
    assert one.matches == [ts.Match(ScoredLabel("cat", 0.5), Label("dog"), 1, 0)]
    assert one.metrics == {"rank": 2}
    assert (
        ClassificationEvaluator()
        .evaluate_sample(one.sample, one.ground_truth, one.inference)
        .matches
        == one.matches
    )
    assert ClassificationEvaluator().aggregate(list(evaluation)) == evaluation.metrics


def test_a_label_alone_has_no_ranking_metrics_and_none_is_a_miss():
    evaluation = evaluate(
        TRUTHS[1], {"label": (str | None, [*SAID[:3], None]), "latency": (float, [9, 9, 9, 9])}
    )
    assert not {"roc_auc_ovr_macro", "calibration_error"} & evaluation.metrics.keys()
    assert (
        evaluation.score,
        evaluation[3].matches[0].status,
        evaluation.labels["dog"]["precision"],
    ) == (0.5, "false_negative", None)
    assert evaluation.plots[0].labels[-1] == "(none)"
    assert set(evaluation.where("false").metrics.values()) == {None}


def test_a_class_outside_a_top_list_is_ranked_last():
    top = [[ScoredLabel(label, 0.9)] for label in SAID]
    evaluation = evaluate(TRUTHS[1], {"top": (list[ScoredLabel], top)})
    assert (evaluation.metrics["top_5_accuracy"], evaluation.labels["dog"]["roc_auc"]) == (
        0.75,
        0.75,
    )


SAME = [True, False, True, False]
SIMILARITY = [0.9, 0.6, 0.25, 0.1]
WORDS = ["spam" if same else "ham" for same in SAME]


@pytest.mark.parametrize(
    ("truth", "output", "options"),
    [
        ({"is_same": (bool, SAME)}, {"similarity": (float, SIMILARITY)}, {}),
        (
            {"y": (bool, SAME)},
            {"label": (bool, [True, True, False, False]), "probability": (float, SIMILARITY)},
            {},
        ),
        ({"y": (int, [1, -1, 1, -1])}, {"p": (float, SIMILARITY)}, {}),
        (
            {"is_same": (bool, SAME)},
            {
                "label": (bool, [True, True, False, False]),
                "confidence": (float, [0.9, 0.6, 0.75, 0.9]),
            },
            {},
        ),
        ({"y": (str, WORDS)}, {"p": (float, SIMILARITY)}, {"positive_label": "spam"}),
        ({"y": (str, WORDS)}, {"p": (dict[str, float], [{"spam": one} for one in SIMILARITY])}, {}),
        (
            {"y": (str, WORDS)},
            {"p": (ScoredLabel, [ScoredLabel("spam", one) for one in SIMILARITY])},
            {"positive_label": "spam"},
        ),
    ],
)
def test_every_binary_form_gives_the_same_rates(truth, output, options):
    metrics = evaluate(truth, output, **options).metrics
    assert [
        metrics[name]
        for name in ("false_match_rate", "false_non_match_rate", "roc_auc", "equal_error_rate")
    ] == [0.5, 0.5, 0.75, 0.5]


def test_with_no_impostor_the_false_match_rate_is_undefined():
    metrics = evaluate({"y": (bool, [True, True])}, {"p": (float, [0.9, 0.1])}).metrics
    assert (metrics["false_match_rate"], metrics["roc_auc"], metrics["false_non_match_rate"]) == (
        None,
        None,
        0.5,
    )


def test_logits_are_ranked_but_not_calibrated():
    logits = [[10 * score - 3 for score in row] for row in SCORES]
    metrics = evaluate(TRUTHS[3], {"logits": (list[float], logits)}).metrics
    assert (metrics["accuracy"], metrics["calibration_error"]) == (0.75, None)


@pytest.mark.parametrize(
    ("truth", "output", "message"),
    [
        ({"y": (bool, SAME)}, {"p": (float, [3, -1, 2, -4])}, "set it to 0"),
        (TRUTHS[1], {"y": (int, [0, 0, 2, 1])}, "none of those"),
        (
            {"y": (str, WORDS)},
            {"p": (ScoredLabel, [ScoredLabel("spam", one) for one in SIMILARITY])},
            "positive_label='spam'",
        ),
    ],
)
def test_what_is_probably_not_meant_is_warned_of(truth, output, message):
    with pytest.warns(ts.TruthsetWarning, match=message):
        evaluate(truth, output)


@pytest.mark.parametrize(
    ("truth", "output", "options", "message"),
    [
        ({"y": (str, [*TRUE[:3], "owl"])}, OUTPUTS[0], {}, r"has 'owl' \(in the samples '\w+'\)"),
        ({"y": (int, [1, 2, 3, 2])}, OUTPUTS[1], {}, "has '3' .* not among"),
        (TRUTHS[1], OUTPUTS[1], {"labels": [*NAMES, "owl"]}, "3 scores a sample.*4 labels"),
        (
            TRUTHS[1],
            {"y": (str, ["owl", *SAID[1:]])},
            {"labels": NAMES},
            "'owl'.*test case's labels",
        ),
        (TRUTHS[1], {"y": (str, [one.title() for one in SAID])}, {}, "spell them alike"),
        (TRUTHS[3], {"p": (list[float], [*SCORES[:3], [1.0]])}, {}, "Most samples have 3, but not"),
        ({"y": (str | None, [*TRUE[:3], None])}, OUTPUTS[0], {}, "no label in 1 sample"),
        ({"y": (list[int], [[0, 1], [1, 0]] * 2)}, OUTPUTS[1], {}, "one-hot"),
        ({"y": (list[int], [[0, 1, 0]] * 4)}, OUTPUTS[1], {}, "one class twice"),
        ({"y": (str, WORDS)}, {"p": (float, SIMILARITY)}, {}, "positive_label"),
        (
            {"y": (str, WORDS)},
            {"p": (float, SIMILARITY)},
            {"positive_label": "Spam"},
            "that class and one other",
        ),
        (TRUTHS[1], OUTPUTS[0], {"threshold": 0.3}, "threshold is for a binary"),
        ({"a": (str, TRUE), "b": (str, TRUE)}, OUTPUTS[0], {}, "ground_truth_field='a'"),
        (TRUTHS[1], {"a": (str, SAID), "b": (list[float], SCORES)}, {}, "inference_field='a'"),
        ({"weight": (float, SIMILARITY)}, OUTPUTS[0], {}, "has no label"),
        (TRUTHS[1], OUTPUTS[0], {"top_k": [0]}, r"top_k cannot be \[0\]"),
    ],
)
def test_sides_that_do_not_go_together_are_refused(truth, output, options, message):
    with pytest.raises(ts.TruthsetError, match=message):
        evaluate(truth, output, **options)
