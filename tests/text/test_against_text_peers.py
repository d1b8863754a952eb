"""Random tags and transcripts, beside seqeval and jiwer."""

import json
import random
import subprocess
from pathlib import Path

import pytest

import truthset as ts
from peers import peer_python
from truthset import formats
from truthset.evaluators import SpanEvaluator, TranscriptEvaluator

pytestmark = pytest.mark.full

# Our scheme, seqeval's, and the prefixes to draw from.
SCHEMES = [
    (None, None, "BI"),
    (None, None, "BIES"),
    ("iob2", "IOB2", "BI"),
    ("bioes", "IOBES", "BIES"),
    ("bilou", "BILOU", "BILU"),
]


def peer(job, cases):
    command = [peer_python("more-tasks"), Path(__file__).with_name("with_text_peers.py"), job]
    done = subprocess.run(command, input=json.dumps(cases), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_spans_equal_seqevals(tmp_path):
    rng, cases, ours = random.Random(0), [], []
    for scheme, its_name, prefixes in SCHEMES * 8:
        tags = ["O"] * 3 + [f"{one}-{name}" for one in prefixes for name in ("PER", "A-B")]
        truth = [rng.choices(tags, k=rng.randint(1, 9)) for _ in range(40)]
        said = [[tag if rng.random() < 0.8 else rng.choice(tags) for tag in row] for row in truth]
        for name, side in (("truth", truth), ("said", said)):
            text = "\n".join("".join(f"word {tag}\n" for tag in row) for row in side)
            (tmp_path / name).write_text(text)
        case = formats.read_spans(tmp_path / "truth", scheme=scheme)
        predictions = formats.read_span_predictions(tmp_path / "said", case, scheme=scheme)
        ours.append(ts.evaluate(predictions, case, SpanEvaluator()))
        cases.append((truth, said, its_name))
    for evaluation, report in zip(ours, peer("spans", cases), strict=True):
        assert evaluation.metrics["f1_macro"] == pytest.approx(
            report["macro avg"]["f1-score"], 1e-12
        )
        for label, row in [("micro avg", evaluation.metrics), *evaluation.labels.items()]:
            numbers = [row[name] or 0 for name in ("precision", "recall", "f1", "support")]
            assert numbers == pytest.approx(list(report[label].values()), 1e-12)


def test_transcripts_equal_jiwers():
    rng, cases, ours = random.Random(0), [], []
    words = ["a", "A", "b,", "don't", "dont", "—", "東京", "Ünï", "x  y", "İ", "ΟΣ"]
    for normalised in [False, True] * 15:
        truth, heard = (
            [" ".join(rng.choices(words, k=rng.randint(0, rng.choice([8, 90])))) for _ in range(20)]
            for _ in range(2)
        )
        samples = (formats.Utterance(str(number)) for number in range(20))
        case = ts.TestCase(
            "t", zip(samples, map(formats.TranscriptGroundTruth, truth), strict=True)
        )
        predictions = ts.Predictions("m", map(formats.TranscriptInference, heard))
        evaluator = TranscriptEvaluator(ignore_case=normalised, ignore_punctuation=normalised)
        ours.append(ts.evaluate(predictions, case, evaluator).metrics)
        cases.append((truth, heard, normalised))
    for metrics, expected in zip(ours, peer("transcripts", cases), strict=True):
        assert {name: metrics[name] for name in expected} == pytest.approx(expected, 1e-12)
