"""Numbers that were stored under one definition are never mixed with those of another."""

import json
import zlib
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


def test_a_baseline_is_given_the_measure_that_only_the_candidate_declares():
    later = type("Counts", (Counts,), {"task": "Counts", "measures": {"wer": WER}})()
    old, new = scored(Counts()), scored(later, error=0.2)
    assert compare(old, new, "wer", draws=20).baseline == scored(WordErrors()).score
    assert not check(new, Gate("wer", max_regression=0), baseline=old)


def scaled(by, weights):
    class Errors(Counts):
        score_metric, scale = "rate", by
        measures = {"rate": Computed(lower_is_better=True), "all": Mean("edits")}

        def aggregate(self, results):
            return {
                "rate": weights["edit"] * sum(one.metrics["edits"] for one in results) / self.scale
            }

        def aggregate_labels(self, results):
            return {"a": {"all": self.aggregate(results)["rate"]}}

    return Errors()


@pytest.mark.parametrize("edit", [(4, {"edit": 1}), (1, {"edit": 0.25})])
def test_a_changed_constant_is_an_edit_too_also_for_the_classes(edit):
    old, new = scored(scaled(1, {"edit": 1})), scored(scaled(*edit), error=0.2)
    with pytest.warns(ts.TruthsetWarning, match="recomputed"):
        assert not check(new, NO_WORSE, baseline=old)
    with pytest.warns(ts.TruthsetWarning, match="all of 'a' is recomputed"):
        assert (
            compare(old, new, "all", lower_is_better=True, draws=50).labels["a"].verdict == "worse"
        )


def test_a_measure_is_compared_and_merged_without_the_code_beside_it():
    store, evaluator = ts.Store(), scaled(1, {"edit": 1})
    type(evaluator).score_metric = "all"
    made = scored(evaluator, store=store)
    stored = store.evaluation("asr")
    with pytest.warns(ts.TruthsetWarning, match="classes' all is not compared"):
        assert compare(stored, stored, lower_is_better=True, draws=20).labels == {}
    with pytest.warns(ts.TruthsetWarning, match="lacks what Errors computes in its own aggregate"):
        merged = ts.merge([stored.where("id < 9"), stored.where("id >= 9")], store=store)
    assert (
        merged.metrics == store.evaluation(merged.id).where("true").metrics == {"all": made.score}
    )


def test_an_evaluation_in_memory_is_not_sliced_by_code_that_was_reloaded():
    evaluator = first_draft()
    made = scored(evaluator)
    type(evaluator).aggregate = lambda self, results: type(first_draft()).aggregate(self, results)
    assert made.where("true").score == made.score
    type(evaluator).aggregate = type(edited()).aggregate
    with pytest.raises(ts.TruthsetError, match="aggregate was edited after"):
        made.by("accent")


def test_a_baseline_of_the_first_release_says_that_an_edit_cannot_be_ruled_out():
    store = ts.Store()
    path = store.path / "evaluations" / scored(first_draft(), "old", store).id / "manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["run"]["aggregation"], manifest["crc32"]
    members = json.dumps(manifest).removesuffix("}").encode()
    path.write_bytes(b'%b, "crc32": "%08x"}' % (members, zlib.crc32(members)))
    new = scored(edited(), "new", store, error=0.2)
    assert (
        "not known whether Errors was edited"
        in truthset("check", "new", "--baseline", "old").stderr
    )
    with pytest.warns(ts.TruthsetWarning, match="recomputed"):
        assert not check(new, NO_WORSE, baseline=ts.Store().evaluation("old"))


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
        results = judge(samples, truths, answers, cases)
        halved = [
            (one, Rates(rates.hallucination_rate / 2)) for one, rates in results.metrics_test_case
        ]
        return workflow.EvaluationResults(results.metrics_test_sample, halved)

    other.__name__ = "judge"
    with pytest.raises(
        ts.TruthsetError, match=r"judge has been edited.* was 0.075, and is now 0.0375"
    ):
        ts.Store().evaluation("old", evaluator=other)
    workflow.test(model("edited", lambda text: Answer(int(text.text) < 5)), tests, other)
    done = truthset(
        "check", "edited", "--baseline", "old", "--max-regression", "hallucination_rate=0"
    )
    assert (done.returncode, "judge was edited between" in done.stderr) == (2, True)
    other.measures = {"rate": Mean("x")}
    with pytest.raises(ts.TruthsetError, match="declare it as Computed"):
        workflow.test(model("third", lambda text: 1 / 0), tests, other)
