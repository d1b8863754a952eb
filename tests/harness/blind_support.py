"""A small SAIL-ON folder, a real server, and an agent whose answers are fixed."""

import contextlib
import csv
import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import SHARED
from truthset.harness import ProtocolError

SAIL_ON = SHARED / "data" / "sail-on"
TEST, OTHER = "OND.7.1.1", "OND.7.1.2"
KNOWN, ROUND_SIZE, BUDGET, CHANGE = 4, 6, 2, 8
LABELS = [0, 1, 2, 3, 0, 1, 2, 3, 1, 4, 0, 6, 2, 5, 3, 4]  # 4 and up are novel.
IDS = [f"{'novel' if one >= KNOWN else 'known'}/{one}/é{n}.png" for n, one in enumerate(LABELS)]
TEXTS = [f"line {number} , it's  here" for number in range(len(IDS))]
ROUNDS = [IDS[start : start + ROUND_SIZE] for start in range(0, len(IDS), ROUND_SIZE)]
COLUMNS = {"clip": 0, "text": 1, "novel": 2, "detection": 3, "classification": 4, "loud": 5}
METADATA = {
    "protocol": "OND",
    "known_classes": str(KNOWN),
    "round_size": ROUND_SIZE,
    "feedback_max_ids": BUDGET,
    "feedback_constrained": False,
    "red_light": IDS[CHANGE].removesuffix(".png"),
    "prop_novel": 0.25,
}
TRUTH = [["file", "text", "novel", "detection", "class", "loud"]] + [
    [one, text, int(label >= KNOWN), int(number >= CHANGE), label, number % 3]
    for number, (one, text, label) in enumerate(zip(IDS, TEXTS, LABELS, strict=True))
]


def write_rows(path, rows, encoding="utf-8", **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def read_rows(path):
    opener = gzip.open if str(path).endswith(".gz") else open
    with opener(path, "rt", newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def write_folder(root):
    """Two tests in each protocol, of a domain that SAIL-ON never had."""
    for protocol in ("OND", "CONDDA"):
        folder = root / protocol / "notes"
        for test in (TEST, OTHER):
            write_rows(folder / f"{test}_single_df.csv", TRUTH, quotechar="|")
            (folder / f"{test}_metadata.json").write_text(json.dumps(METADATA))
        (folder / "notes.json").write_text(json.dumps(COLUMNS))
    (root / "OND" / "notes" / "test_ids.csv").write_text(f"{TEST}\r\n")
    return root


def answer(kind, row):
    """It takes each sample's class for its row modulo 4, and raises the alarm at row 10."""
    scores = [0.6 if column == row % 4 else 0.1 for column in range(KNOWN + 1)]
    return {
        "detection": [0.9 if row >= 10 else 0.1],
        "classification": scores,
        "characterization": scores[:4],
        "transcription": [TEXTS[row].replace("here", "hear"[: row % 5])],
    }[kind]


class Agent:
    """One session of one test."""

    def __init__(self, harness, folder, *, protocol="OND", hints=(), test=TEST, session=None):
        self.harness, self.folder, self.test = harness, folder, test
        self.session = session or harness.session_request(
            [test], protocol, "notes", "fixed", hints, 0.5
        )

    def fetch(self, number):
        path = self.harness.dataset_request(self.test, number, self.session)
        return Path(path).read_text("utf-8").splitlines()

    def rows(self, kind, number, ids=None):
        start = (number or 0) * ROUND_SIZE
        ids = ids or (IDS if number is None else ROUNDS[number])
        return [[one, *answer(kind, row)] for row, one in enumerate(ids, start)]

    def send(self, number, **rows):
        files = {kind: write_rows(self.folder / f"{kind}.csv", rows[kind]) for kind in rows}
        self.harness.post_results(files, self.test, number, self.session)

    def post(self, number, *kinds, ids=None):
        kinds = kinds or ("detection", "classification")
        self.send(number, **{kind: self.rows(kind, number, ids) for kind in kinds})

    def play(self, *numbers, kinds=()):
        for number in numbers or range(len(ROUNDS)):
            self.post(number, *kinds, ids=self.fetch(number))
        return self

    def feedback(self, kind, ids=()):
        return read_rows(self.harness.get_feedback_request(ids, kind, self.test, 0, self.session))

    def finish(self):
        self.harness.complete_test(self.session, self.test)
        return self.harness.evaluate(self.test, 0, self.session)


@contextlib.contextmanager
def refused(reason, words=""):
    with pytest.raises(ProtocolError, match=words or None) as caught:
        yield
    assert caught.value.reason == reason


@contextlib.contextmanager
def server(store, *arguments, **options):
    """A real server on a free port of the loopback. It has `url`, and `log` once it has ended."""
    command = ["harness", "serve", "--port", "0", "--store", store, *arguments]
    errors = Path(f"{store}.log")
    with errors.open("a") as file:
        process = subprocess.Popen(
            [sys.executable, "-m", "truthset", *map(str, command)],
            stdout=subprocess.PIPE,
            stderr=file,
            text=True,
            **options,
        )
    with process:
        try:
            process.url, process.log = process.stdout.readline().strip(), errors.read_text
            assert process.url, errors.read_text()
            yield process
        finally:
            process.kill()


def published():
    return json.loads((SAIL_ON / "expected.json").read_text())["tests"]


def canned(test, kind):
    return read_rows(next((SAIL_ON / "canned").glob(f"{test}_{kind}.csv*")))


def flat(nested):
    return {f"{key}/{name}": value for key in nested for name, value in nested[key].items()}


def published_metrics(test, *parts):
    """sail-on-client's numbers, with stable ties and with its one outright fault corrected."""
    expected = published()[test]
    expected["on_novel"] = {"m_accuracy_on_novel": expected["m_accuracy_on_novel"]}
    found = {name: value for part in parts for name, value in flat(expected[part]).items()}
    for path, value in expected["with_stable_ties"].items():
        part, _, name = path.partition("/")
        if part in parts:
            found[name] = value
    if expected["domain"] == "activity_recognition" and "evaluate" in parts:
        assert found["m_num/0.9"] == 1  # It never detected any of the 98 novel samples.
        found["m_num/0.9"] = 99
    return found


CLIENTS_UNKNOWN_COLUMNS = {"image_classification": 1, "activity_recognition": 31, "transcripts": 50}
PUBLISHED_TESTS = [
    "OND.1.1.1234",
    "OND.54011215.0000.1236",
    "OND.10.90001.2100554",
    "OND.0.90001.8714062",
]
