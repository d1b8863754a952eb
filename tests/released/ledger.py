"""A user's own types, model, evaluator and workflow. Stores name them, so they must stay."""

import datetime
import enum
from dataclasses import dataclass, field

import truthset as ts
from truthset import workflow
from truthset.annotation import LabeledTextSegment, ScoredLabeledTextSegment


class Currency(enum.Enum):
    EURO = "EUR"
    YEN = "JPY"


@dataclass(frozen=True)
class Invoice(ts.Text):
    currency: Currency
    sent: datetime.datetime
    metadata: ts.Metadata = field(default_factory=dict)


@dataclass(frozen=True)
class Amounts(ts.GroundTruth):
    spans: list[LabeledTextSegment]
    total: int | None


@dataclass(frozen=True)
class Reading(ts.Inference):
    spans: list[ScoredLabeledTextSegment]
    total: int | str


class Totals(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        pairs = zip(inference.spans, ground_truth.spans, strict=True)
        matches = [ts.Match(found, true, 1.0, found.score) for found, true in pairs]
        right = inference.total == ground_truth.total
        return ts.SampleResult(matches, float(right), {"length": len(sample.text)})

    def aggregate(self, results):
        return {"longest": max(one.metrics["length"] for one in results)}

    def plots(self, results):
        scores = [one.score for one in results]
        return [ts.plot.BarPlot("Right", "invoice", "score", list(range(len(scores))), scores)]


def invoices(count):
    zone = datetime.timezone(datetime.timedelta(hours=9))
    return [
        (
            Invoice(
                f"Café: {7**number}",
                list(Currency)[number % 2],
                datetime.datetime(2026, 1, 1 + number, tzinfo=zone),
                {"pages": number, "tags": ["scan"] * (number % 2)},
            ),
            Amounts([LabeledTextSegment("text", 6, 7, "sum")], 7**number if number else None),
        )
        for number in range(count)
    ]


def read(invoice):
    digits = invoice.text[6:]
    span = ScoredLabeledTextSegment("text", 6, 7, "sum", 1 / len(digits))
    return Reading([span], int(digits) if len(digits) < 3 else "unread")


@dataclass(frozen=True)
class Checked(workflow.MetricsTestSample):
    right: bool


@dataclass(frozen=True)
class Tally(workflow.MetricsTestCase):
    right: int


def tally(samples, truths, readings, test_cases):
    checks = [Checked(a.total == b.total) for a, b in zip(truths, readings, strict=True)]
    parts = test_cases.iter(samples, truths, readings, checks)
    tallies = [(case, Tally(sum(one.right for one in own))) for case, *_, own in parts]
    return workflow.EvaluationResults(list(zip(samples, checks, strict=True)), tallies)


def bound():
    """The workflow's `TestCase`, `TestSuite` and `Model`."""
    return workflow.define_workflow("ledger", Invoice, Amounts, Reading)[1:]
