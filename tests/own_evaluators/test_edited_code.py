"""Numbers that were stored under one definition are never mixed with those of another."""

from dataclasses import dataclass

import pytest

import truthset as ts
from speech import Counts, WordErrors, scored
from support import truthset
from truthset import workflow
from truthset.analysis import Gate, check, compare
from truthset.measures import Computed, Mean, Ratio


def first_draft():
    class Errors(Counts):
        score_metric = "rate"
        measures = {"rate": Computed(lower_is_better=True)}

        def aggregate(self, results):
            return {"rate": sum(one.metrics["edits"] for one in results) / len(results)}

    return Errors()


def with_a_docstring():
    class Errors(Counts):
        score_metric = "rate"
        measures = {"rate": Computed(lower_is_better=True)}

        def aggregate(self, results):
            """Edits for each sample."""
            return {"rate": sum(each.metrics["edits"] for each in results) / len(results)}

    return Errors()


def edited():
    class Errors(Counts):
        score_metric = "rate"
        measures = {"rate": Computed(lower_is_better=True)}

        def aggregate(self, results):
            edits, words = (sum(one.metrics[key] for one in results) for key in ("edits", "words"))
            return {"rate": edits / words}

    return Errors()


def declared(measure):
    return type("Errors", (Counts,), {"score_metric": "rate", "measures": {"rate": measure}})()


NO_WORSE = Gate(max_regression=0)
WER = Ratio("edits", "words", lower_is_better=True)


@pytest.mark.parametrize("before", [first_draft(), declared(Mean("edits", lower_is_better=True))])
@pytest.mark.parametrize("after", [edited(), declared(WER)])
def test_an_edited_evaluator_recomputes_all_of_an_old_evaluation(before, after):
    store, expected = ts.Store(), scored(WordErrors()).score
    stored = scored(before, "old", store).score
    with pytest.warns(
        ts.TruthsetWarning, match=f"rate was {stored:.6g}, and is now {expected:.6g}"
    ):
        old = store.evaluation("old", evaluator=after)
    assert old.score == old.metrics["rate"] == old.where("true").score == expected
    assert store.evaluation("old").score == stored

    doubled = scored(after, "new", store, error=0.2)
    assert not check(doubled, NO_WORSE, baseline=old)
    with pytest.warns(ts.TruthsetWarning, match="baseline's rate is recomputed"):
        assert not check(doubled, NO_WORSE, baseline=store.evaluation("old"))
    with pytest.warns(ts.TruthsetWarning, match="baseline's rate is recomputed"):
        assert compare(store.evaluation("old"), doubled, draws=50).verdict == "worse"


def test_a_gate_on_stored_numbers_of_two_definitions_does_not_pass():
    scored(first_draft(), "old", ts.Store())
    scored(edited(), "new", ts.Store(), error=0.2)
    done = truthset("check", "new", "--baseline", "old")
    assert done.returncode == 2
    assert "Errors was edited between" in done.stderr
    assert "--evaluator" in done.stderr
    scored(declared(WER), "declared", ts.Store(), error=0.2)
    assert truthset("check", "declared", "--baseline", "old").returncode == 1


def test_an_edit_that_changes_no_number_is_not_mentioned():
    store = ts.Store()
    scored(first_draft(), "old", store)
    scored(with_a_docstring(), "new", store, error=0.05)
    assert check(store.evaluation("new"), NO_WORSE, baseline=store.evaluation("old"))
    migrated = declared(Mean("edits", lower_is_better=True))
    assert not store.evaluation("old", evaluator=migrated).warnings
    assert check(scored(migrated, error=0.05), NO_WORSE, baseline=store.evaluation("old"))


def test_an_old_evaluation_gains_a_measure_that_was_declared_later():
    scored(Counts(), store=ts.Store())
    later = type("Counts", (Counts,), {"task": "Counts", "measures": {"wer": WER}})()
    old = ts.Store().evaluation("asr", evaluator=later)
    assert old.metrics == scored(Counts()).metrics | {"wer": scored(WordErrors()).score}


@dataclass(frozen=True)
class Answer(ts.Inference):
    is_invented: bool


@dataclass(frozen=True)
class Rates(workflow.MetricsTestCase):
    hallucination_rate: float


def test_a_workflow_declares_directions_and_is_told_of_an_edit():
    _, case, suite, model = workflow.define_workflow("answers", ts.Text, ts.GroundTruth, Answer)
    pairs = [(ts.Text(str(number)), ts.GroundTruth()) for number in range(40)]
    tests = suite("all", test_cases=[case("questions", test_samples=pairs)])

    def judge(samples, truths, answers, cases):
        own = [workflow.MetricsTestSample()] * len(samples)
        rates = [
            (one, Rates(sum(answer.is_invented for answer in given) / len(given)))
            for one, _, _, given, _ in cases.iter(samples, truths, answers, own)
        ]
        return workflow.EvaluationResults(list(zip(samples, own, strict=True)), rates)

    judge.measures = {"hallucination_rate": Computed(lower_is_better=True)}
    for name, most in ("old", 3), ("new", 20):
        workflow.test(
            model(name, lambda text, most=most: Answer(int(text.text) < most)), tests, judge
        )
    done = truthset("check", "new", "--baseline", "old", "--max-regression", "hallucination_rate=0")
    assert (done.returncode, done.stderr) == (1, "")

    def other(samples, truths, answers, cases):
        return None

    other.__name__ = "judge"
    with pytest.warns(ts.TruthsetWarning, match="judge has been edited"):
        ts.Store().evaluation("old", evaluator=other)
    other.measures = {"rate": Mean("x")}
    with pytest.raises(ts.TruthsetError, match="declare it as Computed"):
        workflow.test(model("third", lambda text: 1 / 0), tests, other)
