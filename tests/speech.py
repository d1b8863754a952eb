"""Two small tasks of a user's own: transcripts with a word error rate, and entities."""

from dataclasses import dataclass

import numpy as np

import truthset as ts
from truthset.annotation import LabeledTimeSegment as Span
from truthset.annotation import ScoredLabeledTimeSegment as Guess
from truthset.matching import match
from truthset.measures import F1, AveragePrecision, Mean, Precision, Quantile, Ratio, Recall, Sum


@dataclass(frozen=True)
class Utterance(ts.TestSample):
    id: int
    accent: str


@dataclass(frozen=True)
class Transcript(ts.GroundTruth):
    words: int
    spans: list[Span]


@dataclass(frozen=True)
class Heard(ts.Inference):
    edits: int
    seconds: float | None
    spans: list[Guess]


class Counts(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        metrics = {"edits": inference.edits, "words": ground_truth.words}
        metrics |= {"exact": inference.edits == 0, "seconds": inference.seconds}
        return ts.SampleResult(metrics=metrics)


class WordErrors(Counts):
    score_metric = "wer"
    measures = {
        "wer": Ratio("edits", "words", lower_is_better=True, description="Edits for each word"),
        "exact": Mean("exact", lower_is_better=False),
        "total": Sum("edits", lower_is_better=True),
        "latency_p95": Quantile("seconds", 0.95, lower_is_better=True),
    }


class Entities(ts.Evaluator):
    score_metric = "f1"
    measures = {
        "f1": F1(),
        "f1_macro": F1(average="macro"),
        "precision": Precision(),
        "precision_macro": Precision(average="macro"),
        "recall": Recall(),
        "ap": AveragePrecision(),
        "ap_micro": AveragePrecision(average="micro"),
    }

    def evaluate_sample(self, sample, ground_truth, inference):
        found, true = inference.spans, ground_truth.spans
        return ts.SampleResult(match(found, true, threshold=1, by_label=False))


def calls(count=120, seed=0, error=0.1):
    """The same test case for every seed. Scottish speech has three times the errors."""
    fixed, random = np.random.default_rng(99), np.random.default_rng(seed)
    pairs, heard = [], []
    for number in range(count):
        accent, words = ["irish", "welsh", "scottish"][number % 3], int(fixed.integers(1, 30))
        labels = fixed.choice(["PER", "ORG", "LOC"], fixed.integers(0, 4))
        spans = [Span(at, at + 1, label) for at, label in enumerate(labels)]
        chance = error * (3 if accent == "scottish" else 1)
        found = [
            Guess(span.start, span.end + 10, span.label, random.integers(1, 6) / 5)
            if random.random() < chance
            else Guess(
                span.start,
                span.end,
                "MISC" if random.random() < chance else span.label,
                random.integers(1, 6) / 5,
            )
            for span in spans
        ]
        seconds = None if number % 7 == 0 else random.exponential()
        pairs.append((Utterance(number, accent), Transcript(words, spans)))
        heard.append(Heard(random.binomial(words, chance), seconds, found))
    return ts.TestCase("calls", pairs), heard


def scored(evaluator, name="asr", store=None, **options):
    case, heard = calls(**options)
    return ts.evaluate(ts.Predictions(name, heard), case, evaluator, store=store)
