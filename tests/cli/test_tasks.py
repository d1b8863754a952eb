"""The registry of tasks: the built-in ones, their subclasses, and another package's."""

import importlib
import os
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import truthset as ts
from formats.specimens import SPECIMENS, save
from harness.blind_support import IDS, TEST, answer, server, write_folder, write_rows
from support import python, truthset, truthset_json
from truthset._cli.evaluate import read_files
from truthset._cli.options import Command
from truthset._core.tasks import built_in_tasks, find_task, task_of
from truthset.harness import ParHarness
from truthset_schemas.errors import ParameterError, UsageError

PACKAGE = """
from dataclasses import dataclass
from pathlib import Path
import truthset as ts

@dataclass(frozen=True)
class Line(ts.TestSample):
    id: int

@dataclass(frozen=True)
class Written(ts.GroundTruth):
    text: str

@dataclass(frozen=True)
class Heard(ts.Inference):
    text: str

class Exact(ts.Evaluator):
    def __init__(self, bonus=0):
        self.bonus = bonus

    def evaluate_sample(self, sample: Line, ground_truth: Written, inference: Heard):
        return ts.SampleResult(score=float(ground_truth.text == inference.text))

    def aggregate(self, results):
        return {"right": sum(result.score for result in results) + self.bonus}

class Strict(Exact):
    pass

class Tuned(Exact):
    pass

def read_truth(path):
    lines = enumerate(path.read_text().split())
    return ts.TestCase(path.stem, [(Line(row), Written(text)) for row, text in lines])

def read_heard(path, case):
    return ts.Predictions(path.stem, map(Heard, path.read_text().split()))

def tuned(truth: Path, heard: Path, bonus: int = 0):
    '''Scores with a bonus.'''
    case = read_truth(truth)
    write = lambda evaluation: Path("model.txt").write_text(evaluation.model)
    return case, read_heard(heard, case), Tuned(bonus), write

LINES = ts.Task(
    "lines",
    evaluator=Exact,
    read_ground_truth=read_truth,
    read_predictions="acme_tasks:read_heard",
    inference=Heard,
)
TUNED = ts.Task("tuned", evaluator=Tuned, command=tuned)
"""
FAULTY = """
import truthset as ts

CLASH = ts.Task("clash", evaluator=ts.Evaluator, command=lambda model="": ())
EMPTY = ts.Task("empty", evaluator=ts.Evaluator, command=lambda: None)
"""
ENTRIES = """[truthset.tasks]
lines = acme_tasks:LINES
tuned = acme_tasks:TUNED
detection = acme_tasks:LINES
broken = absent_tasks:TASK
misnamed = faulty_tasks:CLASH
clash = faulty_tasks:CLASH
empty = faulty_tasks:EMPTY
"""
FILES = ("truth.txt", "asr.txt")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A package with tasks, which is installed for subprocesses."""
    save(
        {
            "site/acme-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n",
            "site/acme-1.0.dist-info/entry_points.txt": ENTRIES,
            "site/acme_tasks.py": PACKAGE,
            "site/faulty_tasks.py": FAULTY,
            "truth.txt": "a b c",
            "asr.txt": "a x c",
        }
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    return tmp_path / "site"


def imported_by(*arguments):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); "
    done = python("-c", script + "from truthset._cli.app import main; main()", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout, set(done.stderr.split())


@pytest.mark.parametrize("task", list(built_in_tasks()), ids=repr)
def test_a_built_in_task_is_found_by_name_and_by_subclass(task):
    assert find_task(task.name) is task_of(type("Mine", (task.evaluator,), {})) is task
    assert issubclass(task.inference, ts.Inference)
    assert callable(task.read_ground_truth)
    assert callable(task.read_predictions)


def test_other_names_and_evaluators_have_no_task():
    assert find_task("os:system") is find_task("mean") is task_of(ts.Evaluator()) is None


def test_a_task_needs_both_readers():
    with pytest.raises(UsageError, match="both read_ground_truth and read_predictions"):
        ts.Task("half", evaluator=ts.Evaluator, read_ground_truth=print)


@pytest.mark.parametrize(
    ("name", "title", "truth", "predictions"),
    [
        ("detection", "coco", "truth.json", "found.json"),
        ("detection", "yolo", "set", "found"),
        ("detection", "voc", "set", "found"),
        ("classification", "classification", "truth.csv", "found.csv"),
        ("classification", "class folders", "set", "found.csv"),
        ("segmentation", "segmentation", "set", "found"),
        ("sound", "aoef", "truth.json", "found.json"),
        ("tracking", "tracking", "truth", "found"),
        ("scene-graph", "scene graph boxes", "truth.json", "found.json"),
    ],
)
def test_a_subclass_has_its_files_read_by_its_task(name, title, truth, predictions):
    save(SPECIMENS[title].files)
    subclass = type("Mine", (find_task(name).evaluator,), {})
    case, inferences = read_files(subclass(), Path(truth), Path(predictions))
    expected_case, expected = SPECIMENS[title].read()
    assert (case.sample_ids, list(inferences)) == (expected_case.sample_ids, list(expected))


def test_a_subclass_of_the_sound_evaluator_scores_as_its_task_does():
    source = "import truthset as ts\nclass Mine(ts.sound.SoundEventEvaluator): pass\n"
    save(SPECIMENS["aoef"].files | {"mine.py": source})
    case, predictions = SPECIMENS["aoef"].read()
    expected = ts.evaluate(predictions, case, ts.sound.SoundEventEvaluator())
    report = truthset_json("evaluate", "mine:Mine", "truth.json", "found.json")
    assert report["metrics"] == expected.metrics


def test_novelty_has_the_generic_command():
    truth = write_folder(Path("data")) / "OND" / "notes" / f"{TEST}_single_df.csv"
    rows = [[sample_id, *answer("detection", row)] for row, sample_id in enumerate(IDS)]
    write_rows(Path("agent", f"{TEST}_detection.csv"), rows)
    case = ts.formats.read_sail_on(truth)
    predictions = ts.formats.read_sail_on_predictions("agent", case)
    expected = ts.evaluate(predictions, case, ts.evaluators.NoveltyEvaluator())
    assert truthset_json("evaluate", "novelty", truth, "agent")["metrics"] == expected.metrics


def test_help_lists_installed_tasks_and_imports_neither_them_nor_numpy(site):
    output, modules = imported_by("evaluate", "--help")
    assert "Score with acme_tasks:LINES" in output
    assert "sound-events" in output
    assert not modules & {"numpy", "acme_tasks"}
    assert "numpy" not in imported_by("--help")[1]


def test_a_built_in_command_imports_only_the_records_of_other_tasks(site):
    save(SPECIMENS["coco"].files)
    modules = imported_by("evaluate", "detection", "truth.json", "found.json")[1]
    others = ("classification", "segmentation", "sound", "scene_graph", "tracking", "novelty")
    prefixes = [f"{root}.{name}." for name in others for root in ("_tasks", "truthset_evaluators")]
    loaded = [module for module in modules if any(prefix in module for prefix in prefixes)]
    assert [module for module in loaded if not module.endswith(".task")] == []
    assert not modules & {"acme_tasks", "truthset._cli.run", "truthset._cli.analysis"}


def test_an_installed_task_has_a_command_and_is_reopened_from_a_store(site):
    report = truthset_json("evaluate", "lines", *FILES, "--set", "bonus=10")
    assert (report["model"], report["metrics"]) == ("asr", {"right": 12})
    assert truthset_json("show", "asr", "--where", "id < 2")["metrics"] == {"right": 11}
    script = "import truthset as ts; print(type(ts.Store().test_case('truth')[0][0]).__module__)"
    assert python("-c", script).stdout == "acme_tasks\n"


def test_a_subclass_of_an_installed_tasks_evaluator_belongs_to_it(site):
    assert truthset_json("evaluate", "acme_tasks:Strict", *FILES)["metrics"] == {"right": 2}


def test_an_installed_command_gets_the_shared_options(site):
    report = truthset_json(
        "evaluate", "tuned", *FILES, "--bonus", 5, "--model", "named", "--where", "id > 0"
    )
    assert (report["metrics"], Path("model.txt").read_text()) == ({"right": 6}, "named")


def test_the_harness_serves_an_installed_task(site, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(site)
    acme = importlib.import_module("acme_tasks")
    store = ts.Store(tmp_path / "served")
    case = acme.read_truth(Path("truth.txt"))
    ts.evaluate(acme.read_heard(Path("asr.txt"), case), case, acme.Exact(), store=store)
    model = ts.Model("always a", lambda sample: acme.Heard("a"))
    with server(store.path, "--case=truth", "--evaluator=lines") as running:
        assert ParHarness(running.url, tmp_path).evaluate_model(model, "truth") == 1 / 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["broken"], "No module named 'absent_tasks'"),
        (["misnamed"], "must be a truthset.Task named 'misnamed'"),
        (["clash"], "declares 'model', which truthset adds itself"),
        (["empty"], "must return a TestCase, Predictions and an Evaluator"),
        (["lines", *FILES, "--set", "bonsu=1"], "bonsu"),
        (["lines", "absent.txt", "asr.txt"], "absent.txt"),
    ],
)
def test_a_faulty_task_ends_with_one_message(site, arguments, message):
    done = truthset("evaluate", *arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert message in done.stderr


@pytest.mark.parametrize(
    ("parameter", "owner", "arguments", "message"),
    [
        ("top_k", "XEvaluator", [], "--top-k is not a top_k"),
        ("area_ranges", "XEvaluator", [], "--area-range is not a top_k"),
        ("top_k", "XEvaluator", ["--set", "top_k=1"], "--set top_k is not a top_k"),
        ("window", "XEvaluator", [], "--set window is not a top_k"),
        ("window", "Reader", [], "Reader: window is not a top_k"),
    ],
)
def test_an_error_names_the_flag_of_its_parameter(parameter, owner, arguments, message):
    app = typer.Typer()

    @app.command(cls=Command)
    def fail(
        top_k: int = 1,
        area_ranges: str = typer.Option("", "--area-range"),
        settings: list[str] = typer.Option([], "--set"),  # noqa: B008
    ):
        raise ParameterError(parameter, "is not a top_k", owner)

    assert str(CliRunner().invoke(app, arguments).exception) == message
