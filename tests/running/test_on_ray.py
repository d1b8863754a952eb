"""`executor="ray"`, on a real Ray that keeps to loopback."""

import functools
import ipaddress
import json
import os
import signal
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import ray
import torch
import torchvision
from sameness import assert_same, use_parts_of

import pictures
import truthset as ts
from support import BLANK, ROOT, CountError, WorstCountError, highway, python, truthset
from truthset._core.running.on_ray.connecting import local_instance
from truthset._core.store.drafts import Draft
from truthset.evaluators import DetectionEvaluator, SegmentationEvaluator

pytestmark = pytest.mark.full

CASE, PREDICTIONS = highway(60)
ANSWERS = {sample: one for (sample, _), one in zip(CASE, PREDICTIONS, strict=True)}
on_ray = functools.partial(ts.evaluate, executor="ray", workers=2)


@pytest.fixture(scope="module", autouse=True)
def address():
    with local_instance(num_cpus=3, num_gpus=1, object_store_memory=100 * 2**20):
        yield ray.get_runtime_context().gcs_address


def alone(evaluator):
    return ts.evaluate(ts.Model("detector", ANSWERS.get), CASE, evaluator)


def note(path, text):
    with path.open("a") as file:
        file.write(f"{text}\n")


def lines(path):
    return path.read_text().split() if path.exists() else []


def die_once(marker):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)


class Detector:
    """Logs its loads and its batches, and waits until there are two of it."""

    def __init__(self, folder, answers=ANSWERS):
        self.folder, self.answers = folder, answers

    def __setstate__(self, state):
        vars(self).update(state)
        note(self.folder / "loads", os.getpid())

    def __call__(self, frames):
        note(self.folder / "callers", os.getpid())
        note(self.folder / "batches", ",".join(frame.locator for frame in frames))
        deadline = time.monotonic() + 60
        while len(set(lines(self.folder / "callers"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        return list(map(self.answers.get, frames))


def test_the_instance_keeps_to_this_machine():
    import psutil  # Ray brings it.

    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets, commands = [], ""
    for process in processes:
        try:
            commands += " ".join(process.cmdline())
            sockets += process.net_connections()
        except psutil.NoSuchProcess:
            continue
    assert "gcs_server" in commands
    assert "dashboard.py" not in commands  # It would ask cloud metadata services.
    listening = [ipaddress.ip_address(one.laddr.ip) for one in sockets if one.status == "LISTEN"]
    assert len(listening) > 2
    assert all((getattr(ip, "ipv4_mapped", None) or ip).is_loopback for ip in listening)


def test_each_worker_loads_the_model_once_and_sees_the_batches_of_one_process(tmp_path):
    model = ts.Model("detector", Detector(tmp_path), version=1, batch_size=7)
    spread = on_ray(model, CASE, DetectionEvaluator(), store=ts.Store())
    assert_same(spread, alone(DetectionEvaluator()))
    assert_same(ts.Store().evaluation(spread.id), spread)
    assert sorted(lines(tmp_path / "loads")) == sorted(set(lines(tmp_path / "callers")))
    assert len(set(lines(tmp_path / "loads")) - {str(os.getpid())}) == 2
    names = [frame.locator for frame in ANSWERS]
    batches = [",".join(names[start : start + 7]) for start in range(0, 60, 7)]
    assert Counter(lines(tmp_path / "batches")) == Counter(batches)

    assert on_ray(model, CASE, DetectionEvaluator(), store=ts.Store()).reused == 60
    assert len(lines(tmp_path / "loads")) == 2


def test_workers_killed_while_inferring_and_scoring_change_nothing(tmp_path, capsys):
    answers = ANSWERS

    def detect(frame):
        if frame.locator == "31.jpg":
            die_once(tmp_path / "inferring")
        return answers[frame]

    class Mortal(WorstCountError):
        task = "WorstCountError"

        def evaluate_sample(self, sample, ground_truth, inference):
            if sample.locator == "17.jpg":
                die_once(tmp_path / "scoring")
            return super().evaluate_sample(sample, ground_truth, inference)

    spread = on_ray(ts.Model("detector", detect), CASE, Mortal(), store=ts.Store())
    assert_same(spread, alone(WorstCountError()))
    assert capsys.readouterr().err.count("died, and another takes over") == 2


@pytest.fixture
def written_here(monkeypatch):
    """Make the run a large one, and count the parts that this process writes."""
    use_parts_of(1500, monkeypatch)
    counts = Counter()
    for name in "write_inferences", "write_matches":

        def write(*arguments, name=name, original=vars(Draft)[name]):  # noqa: B008
            counts[name] += 1
            return original(*arguments)

        monkeypatch.setattr(Draft, name, write)
    return counts


def test_workers_write_their_own_parts_even_if_some_are_killed(tmp_path, written_here, capsys):
    answers = ANSWERS

    def detect(frame):
        if frame.locator == "31.jpg":
            die_once(tmp_path / "inferring")
        return answers[frame]

    def overlap(source, target):
        note(tmp_path / "scorers", os.getpid())
        if len(lines(tmp_path / "scorers")) > 200:
            die_once(tmp_path / "scoring")
        return 1 / (1 + abs(source.top_left[0] - target.top_left[0]))

    evaluator = DetectionEvaluator(affinity=overlap)
    spread = on_ray(ts.Model("detector", detect), CASE, evaluator, store=ts.Store())
    assert capsys.readouterr().err.count("died, and another takes over") == 2
    assert str(os.getpid()) not in lines(tmp_path / "scorers")
    assert written_here["write_matches"] == 0
    assert written_here["write_inferences"] < 3 < len(list(ts.Store().path.glob("parts/*")))
    assert_same(spread, alone(evaluator))
    assert list(ts.Store().evaluation(spread.id)) == list(spread)


def test_parts_that_workers_write_name_local_classes_as_this_process_does(written_here):
    @dataclass(frozen=True)
    class Caption(ts.Inference):
        text: str

    model = ts.Model("captioner", lambda frame: Caption(frame.locator * 40), version=1)
    first = on_ray(model, CASE, BLANK, store=ts.Store(), workers=1)
    assert written_here["write_inferences"] == 0
    assert first[59].inference == Caption("59.jpg" * 40)
    assert ts.evaluate(model, CASE, BLANK, store=ts.Store()).reused == 60


def test_workers_that_cannot_see_the_store_send_their_data_instead(written_here):
    store, answers = str(ts.Store().path), ANSWERS

    def refuse(event, arguments):
        if event in ("open", "os.mkdir", "os.listdir") and store in str(arguments[0]):
            raise FileNotFoundError(arguments[0])

    class Elsewhere(CountError):
        """Hides the store from each worker that loads it."""

        task = "CountError"

        def __setstate__(self, state):
            sys.addaudithook(refuse)
            os.access = lambda path, *_, access=os.access: (
                store not in str(path) and access(path, *_)
            )

        def __call__(self, frame):
            return answers[frame]

    elsewhere = Elsewhere()
    elsewhere.store = store  # Without a state, `__setstate__` is not called.
    spread = on_ray(ts.Model("detector", elsewhere), CASE, elsewhere, store=ts.Store(), workers=1)
    assert min(written_here["write_inferences"], written_here["write_matches"]) > 3
    assert_same(spread, alone(CountError()))


def test_a_built_in_evaluator_that_cannot_be_sent_scores_here():
    evaluator = DetectionEvaluator()
    evaluator.lock = threading.Lock()
    assert on_ray(PREDICTIONS, CASE, evaluator).metrics == alone(evaluator).metrics


def test_a_sample_that_kills_every_worker_is_named_and_the_rest_is_kept():
    def detect(frame):
        return os._exit(1) if frame.locator == "50.jpg" else ANSWERS[frame]

    with pytest.raises(ts.TruthsetError, match="3 Ray workers died") as raised:
        on_ray(ts.Model("detector", detect), CASE, CountError(), store=ts.Store(), workers=1)
    assert str(raised.value).endswith(repr(CASE.sample_ids[50]))
    resumed = ts.evaluate(ts.Model("detector", ANSWERS.get), CASE, CountError(), store=ts.Store())
    assert resumed.reused >= 50


def test_a_run_goes_on_past_failures_and_resumes(tmp_path):
    def detect(frames):
        if not (tmp_path / "mended").exists():
            assert all(frame.locator not in ("3.jpg", "40.jpg") for frame in frames), "blurred"
        return list(map(ANSWERS.get, frames))

    model, evaluator = ts.Model("detector", detect, batch_size=4), DetectionEvaluator()
    with pytest.raises(ts.TruthsetError, match=r"blurred(?s:.*)58 other inferences") as raised:
        on_ray(model, CASE, evaluator, store=ts.Store())
    assert all(CASE.sample_ids[row] in str(raised.value) for row in (3, 40))
    assert "in detect" in str(raised.value.__cause__)
    (tmp_path / "mended").touch()
    resumed = on_ray(model, CASE, evaluator, store=ts.Store())
    assert resumed.reused == 58
    assert_same(resumed, alone(evaluator))


@pytest.mark.parametrize(
    ("infer", "message"),
    [(lambda frame: 1 / 0, "ZeroDivisionError.*not tried on"), (lambda frame: 7, "it returned 7")],
)
def test_a_broken_model_is_given_up(infer, message):
    with pytest.raises(ts.TruthsetError, match=message):
        on_ray(ts.Model("m", infer), highway(300)[0], CountError(), store=ts.Store(), workers=1)


def test_gpus_are_reserved_and_bound_the_number_of_workers():
    class Where(ts.Evaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            return ts.SampleResult(metrics={"gpus": len(ray.get_gpu_ids()), "pid": os.getpid()})

    spread = on_ray(PREDICTIONS, CASE, Where(), workers=None, gpus_per_worker=1)
    assert spread.metrics["gpus"] == 1
    assert len({one.metrics["pid"] for one in spread}) == 1


def test_workers_have_the_drivers_folder_arguments_and_threads(tmp_path, monkeypatch):
    class Surroundings(ts.Evaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            facts = {
                "folder": os.getcwd(),
                "arguments": sys.argv,
                "threads": torch.get_num_threads(),
            }
            return ts.SampleResult(metrics=facts)

    monkeypatch.chdir(tmp_path)
    arguments = ts.Model("detector", ANSWERS.get), CASE[:1], Surroundings()
    assert list(on_ray(*arguments, workers=1)) == list(ts.evaluate(*arguments))


def test_masks_are_counted_by_workers_and_judged_as_a_whole(tmp_path):
    class Masks(SegmentationEvaluator):
        def read_mask(self, locator):
            note(tmp_path / "readers", os.getpid())
            return super().read_mask(locator)

    random = np.random.default_rng(0)
    for folder in "true", "found":
        (tmp_path / folder).mkdir()
        for number in range(8):
            np.save(tmp_path / folder / f"{number}.npy", random.integers(0, 3, (9, 9), np.uint8))
    case = ts.formats.read_segmentation(tmp_path / "true")
    found = ts.formats.read_segmentation_predictions(tmp_path / "found", case)
    spread = on_ray(found, case, Masks(), workers=1)
    assert len(lines(tmp_path / "readers")) == 16
    assert str(os.getpid()) not in lines(tmp_path / "readers")
    assert_same(spread, ts.evaluate(found, case, Masks()))

    for number, row in (2, [0, 255, 0]), (5, [1, 255, 2]):  # Alone, the first would be refused.
        np.save(tmp_path / "true" / f"{number}.npy", np.uint8([[0, 1, 1]]))
        np.save(tmp_path / "found" / f"{number}.npy", np.uint8([row]))
    with pytest.warns(ts.TruthsetWarning, match="in 2 samples"):
        assert_same(on_ray(found, case, Masks(), workers=1), ts.evaluate(found, case, Masks()))


def test_a_maite_dataset_is_read_and_augmented_on_the_workers():
    dataset, options = pictures.Squares(), {"augmentations": [None, pictures.Dim(0.7)]}
    spread = ts.maite.evaluate(
        pictures.Finder(), dataset, store=ts.Store(), executor="ray", workers=2, **options
    )
    assert dataset.decoded == []
    assert_same(spread, ts.maite.evaluate(pictures.Finder(), dataset, **options))


def test_a_script_needs_no_ray_of_its_own_and_its_types_travel(tmp_path):
    done = python(Path(__file__).with_name("script_on_ray.py"), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "equal\n"), done.stderr


def test_the_command_joins_a_cluster_and_gives_a_networks_very_numbers(address, tmp_path):
    for number in range(6):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(number).integers(0, 256, (40, 40, 3), np.uint8)
        pictures.Image.fromarray(pixels).save(folder / f"{number}.png")
    torch.manual_seed(0)
    torch.save(torchvision.models.resnet18(num_classes=2).state_dict(), tmp_path / "weights.pth")
    done = truthset(
        *("run", "photos", "--model", "torchvision:resnet18", "--weights", "weights.pth"),
        *("--classes", "a,b", "--batch-size", 4, "--executor", "ray", "--workers", 1, "--json"),
        cwd=tmp_path,
        env=os.environ | {"RAY_ADDRESS": address, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"},
    )
    assert done.returncode == 0, done.stderr
    spread = ts.Store().evaluation(json.loads(done.stdout)["evaluation_id"])
    model = ts.models.torchvision(
        "resnet18", tmp_path / "weights.pth", index2label=["a", "b"], batch_size=4
    )
    expected = ts.maite.evaluate(model, ts.formats.read_yolo_classification(tmp_path / "photos"))
    assert [one.inference for one in spread] == [one.inference for one in expected]


def test_what_cannot_be_sent_or_loaded_is_named():
    lock, asked = threading.Lock(), CountError()
    asked.lock = lock
    with pytest.raises(ts.TruthsetError, match=r"the model 'm' cannot be sent.*lock"):
        on_ray(ts.Model("m", lambda frame: lock), CASE, CountError())
    with pytest.raises(ts.TruthsetError, match="CountError cannot be sent"):
        on_ray(ts.Model("m", lambda frame: 1 / 0), CASE, asked)
    with pytest.raises(ts.TruthsetError, match=r"loading the model 'm'.*FileNotFoundError"):
        on_ray(ts.Model("m", Detector(ROOT / "absent")), CASE, CountError(), workers=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"executor": "dask"}, "takes one of 'local', 'ray'"),
        ({"executor": "ray", "workers": 0}, "workers cannot be 0"),
        ({"executor": "ray", "gpus_per_worker": 1.5}, "cannot be 1.5"),
        ({"gpus_per_worker": 1}, "is for executor='ray'"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(ts.TruthsetError, match=message):
        ts.evaluate(PREDICTIONS, CASE, CountError(), **options)


def test_without_ray_the_install_command_is_given():
    code = "import sys; sys.modules['ray'] = None; from truthset._cli.app import main; main()"
    done = python("-c", code, "run", "photos", "--model", "a:b", "--executor", "ray")
    assert done.returncode == 2
    assert "pip install 'truthset[ray]'" in done.stderr
    assert "Traceback" not in done.stderr


def test_an_async_judge_is_retried_and_saved_and_its_failures_recorded(tmp_path):
    class Judge(ts.Evaluator):
        version = 1

        async def evaluate_sample(self, sample, ground_truth, inference):
            note(tmp_path / "calls", sample.locator)
            if sample.locator == "7.jpg":
                raise TimeoutError
            return CountError().evaluate_sample(sample, ground_truth, inference)

    async def infer(sample):
        if sample.locator == "3.jpg":
            raise ConnectionError
        return answers[sample]

    answers, options = ANSWERS, {"store": ts.Store(), "retries": 1, "on_failure": "record"}
    for _ in range(2):
        with pytest.warns(ts.TruthsetWarning, match="2 of 60 samples failed"):
            found = on_ray(ts.Model("detector", infer), CASE, Judge(), **options)
    assert [one.stage for one in found.failures] == ["model", "evaluator"]
    assert found.metrics == alone(CountError()).where("locator NOT IN ('3.jpg', '7.jpg')").metrics
    assert Counter(Counter(lines(tmp_path / "calls")).values()) == {1: 58, 4: 1}
