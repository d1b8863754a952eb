"""Inferences are saved as they are made, and reused only where that is right."""

import os
import signal
import subprocess
import sys
from dataclasses import dataclass

import pytest

import truthset as ts
from quiz import Reply, Solver, pairs
from support import ROOT

CASE = ts.TestCase("sums", pairs(*range(40)))


class Exact(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        return ts.SampleResult(score=float(ground_truth.value == inference.value))


def run(infer, case=CASE, evaluator=None, *, reset=False, **options):
    model = ts.Model("solver", infer, **options)
    return ts.evaluate(model, case, evaluator or Exact(), store=ts.Store(), reset=reset)


def asked(case=CASE, **options):
    solver = Solver()
    evaluation = run(solver, case, **options)
    assert (evaluation.score, evaluation.reused) == (0.5, len(case) - len(solver.asked))
    return solver.asked


def interrupted_at(number):
    def infer(question):
        if question.number == number:
            raise KeyboardInterrupt
        return Solver()(question)

    return infer


def test_ctrl_c_loses_nothing_and_the_same_call_says_what_it_reused(capsys):
    with pytest.raises(KeyboardInterrupt):
        run(interrupted_at(30))
    assert asked() == list(range(30, 40))
    assert "reused 30 of 40 inferences of 'solver'" in capsys.readouterr().err


def test_samples_that_fail_are_all_named_and_no_metric_is_made_without_them():
    with pytest.raises(ts.TruthsetError, match="38 other inferences") as raised:
        run(Solver(fails_on=[3, 17]))
    assert all(CASE.sample_ids[row] in str(raised.value) for row in (3, 17))
    assert isinstance(raised.value.__cause__, OSError)
    assert ts.Store().evaluations() == []
    assert asked() == [3, 17]


def test_a_model_that_fails_on_everything_is_given_up_on_soon():
    solver = Solver(fails_on=range(40))
    with pytest.raises(ts.TruthsetError, match=r"no answer.*not tried on 30 samples"):
        run(solver)
    assert len(solver.asked) == 10


def test_a_run_of_bad_samples_does_not_keep_the_others_from_being_inferred():
    with pytest.raises(ts.TruthsetError, match=r"7 other samples.*32 other inferences"):
        run(Solver(fails_on=range(8)))


def test_a_reset_holds_even_if_its_first_sample_fails():
    run(lambda question: Reply(-1), version=1)
    with pytest.raises(KeyboardInterrupt):
        run(interrupted_at(0), version=1, reset=True)
    assert len(asked(version=1)) == 40


def test_a_model_that_reorders_its_batch_is_refused():
    with pytest.raises(ts.TruthsetError, match="reordered"):
        run(lambda batch: batch.reverse() or map(Solver(), batch), batch_size=4)


def test_an_evaluator_that_fails_costs_no_inference():
    with pytest.raises(ts.TruthsetError, match="must define evaluate_sample"):
        run(Solver(), evaluator=ts.Evaluator())
    assert asked() == []


def test_a_model_with_no_version_is_called_afresh_once_an_evaluation_has_finished():
    run(lambda question: Reply(-1))
    assert len(asked()) == 40
    assert not [path for path in (ts.Store().path / "inferences").rglob("*") if path.is_file()]


def test_a_version_keeps_its_inferences_for_every_case_and_serves_no_other_version():
    assert (len(asked(version=1)), asked(version=1), len(asked(version=2))) == (40, [], 40)
    edited = ts.TestCase("other", pairs(0, 1, 41) + pairs(2, lang="fr"))
    assert asked(edited, version=1) == [41, 2]
    assert len(asked(version=1, reset=True)) == 40
    assert ts.Store().sql(
        "SELECT DISTINCT model_version FROM evaluations ORDER BY 1"
    ).fetchall() == [("1",), ("2",)]


@pytest.mark.parametrize("named", ["clip/a.png", "clip"])
def test_a_sample_that_keeps_its_id_but_not_its_fields_or_its_file_is_inferred_again(
    tmp_path, named
):
    @dataclass(frozen=True)
    class Scan(ts.ImagePair):
        id: int
        note: str

    file, seen = tmp_path / "clip" / "a.png", []
    file.parent.mkdir()

    def look(note):
        case = ts.TestCase(
            "scans",
            [(Scan(ts.Image("s3://b"), ts.Image(str(tmp_path / named)), 1, note), pairs(1)[0][1])],
        )
        run(lambda scan: seen.append(scan.note) or Reply(1), case, version="v")

    file.write_text("one")
    look("a"), look("a"), look("b")
    file.write_text("three")
    look("b"), look("b")
    assert seen == ["a", "b", "b"]


@pytest.mark.full
def test_inferences_of_a_class_that_has_changed_are_not_reused():
    program = """
import sys
from dataclasses import make_dataclass
import truthset as ts
from support import BLANK
Answer = make_dataclass("Answer", [(sys.argv[1], int)], bases=(ts.Inference,), frozen=True)
case = ts.TestCase("c", [(ts.Text("a"), ts.GroundTruth())])
model = ts.Model("m", lambda _: Answer(1), version=1)
print(ts.evaluate(model, case, BLANK, store=ts.Store()).reused)
"""
    assert [start(program, name).communicate()[0].strip() for name in "aab"] == ["0", "1", "0"]


def test_a_model_that_takes_batches_gets_them_and_its_faulty_sample_is_still_found():
    sizes, solver = [], Solver(fails_on=[20])

    def infer(questions):
        sizes.append(len(questions))
        return map(solver, questions)

    with pytest.raises(ts.TruthsetError, match=f"on sample {CASE.sample_ids[20]}.*39 other"):
        run(infer, batch_size=16)
    assert sizes == [16, 16, *[1] * 16, 8]
    with pytest.raises(ts.TruthsetError, match="returned 1 value for 16 samples"):
        run(lambda questions: [Reply(0)], batch_size=16, version=1)
    with pytest.raises(ts.TruthsetError, match="batch_size cannot be 0"):
        ts.Model("m", infer, batch_size=0)


STALLS = """
import os, sys, time
import truthset as ts
from quiz import Solver, pairs
from support import BLANK

def infer(question):
    if question.number == 30:
        if sys.argv[1] == "dies":
            os.kill(os.getpid(), 9)
        time.sleep(1.5)
        print("stalled", flush=True)
        time.sleep(100)
    return Solver()(question)

case = ts.TestCase("sums", pairs(*range(40)))
ts.evaluate(ts.Model("solver", infer), case, BLANK, store=ts.Store())
"""


def start(program, *arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)


def test_a_run_under_way_shares_nothing_and_once_it_is_killed_it_is_resumed():
    with start(STALLS, "stalls") as process:
        try:
            assert process.stdout.readline() == "stalled\n"
            assert len(asked()) == 40
        finally:
            process.send_signal(signal.SIGKILL)
    assert asked() == list(range(30, 40))


@pytest.mark.full
@pytest.mark.parametrize("damage", ["none", "cut", "flipped"])
def test_a_sudden_kill_and_a_torn_log_cost_only_the_last_few(damage):
    with start(STALLS, "dies") as process:
        assert process.wait() == -9
    (log,) = ts.Store().path.glob("inferences/*/*.log")
    data = bytearray(log.read_bytes())
    data[-100] ^= damage == "flipped"
    log.write_bytes(data[:-7] if damage == "cut" else data)
    again = asked()
    assert again == list(range(again[0], 40))
    assert again[0] >= (27 if damage == "none" else 23)


def test_damaged_inferences_never_let_older_ones_through():
    run(lambda question: Reply(-1), version=1)
    asked(version=1, reset=True)
    max(ts.Store().path.glob("inferences/*/*/inferences.parquet")).write_bytes(b"PAR1")
    with pytest.warns(ts.TruthsetWarning, match="inferences.parquet is damaged"):
        assert len(asked(version=1)) == 40


def test_a_store_that_cannot_be_written_stops_the_run_at_once(tmp_path):
    (ts.Store().path).mkdir()
    (ts.Store().path / "inferences").write_text("in the way")
    solver = Solver()
    with pytest.raises(ts.TruthsetError, match="cannot be written"):
        run(solver)
    assert solver.asked == [0]
