"""A text task with no geometry, as a Kolena workflow with a function for its evaluator."""

from collections import Counter
from dataclasses import dataclass
from statistics import mean

import truthset as ts
from truthset.measures import Computed
from truthset.workflow import (
    EvaluationResults,
    GroundTruth,
    Histogram,
    Inference,
    MetricsTestCase,
    MetricsTestSample,
    Text,
    define_workflow,
    test,
)
from truthset.workflow.metrics import f1_score


@dataclass(frozen=True)
class Question(Text):
    context: str
    topic: str


@dataclass(frozen=True)
class Solution(GroundTruth):
    answer: str


@dataclass(frozen=True)
class Reply(Inference):
    answer: str


_, TestCase, TestSuite, Model = define_workflow("question answering", Question, Solution, Reply)

QUESTIONS = [
    ("Where does the ferry leave from?", "The ferry leaves from pier nine", "travel", "pier nine"),
    ("When does the ferry leave?", "At noon the ferry leaves the pier", "travel", "noon"),
    ("What does the ticket cost?", "The ticket costs four euros", "travel", "four euros"),
    ("What goes in first?", "First add the sifted flour", "cooking", "the sifted flour"),
    ("How long does it bake?", "It bakes for twenty minutes", "cooking", "twenty minutes"),
    ("What cools on the rack?", "The loaf cools on the rack", "cooking", "the loaf"),
]


def last_two_words(question):
    return Reply(" ".join(question.context.split()[-2:]))


@dataclass(frozen=True)
class AnswerMetrics(MetricsTestSample):
    exact: bool
    word_f1: float


@dataclass(frozen=True)
class TopicMetrics(MetricsTestCase):
    topic: str  # A per-class row's first text field is its label in SQL.
    exact_match: float


@dataclass(frozen=True)
class CaseMetrics(MetricsTestCase):
    exact_match: float
    word_f1: float
    per_topic: list[TopicMetrics]


def score_answer(solution, reply):
    true, said = (Counter(side.answer.lower().split()) for side in (solution, reply))
    shared = (true & said).total()
    return AnswerMetrics(
        true == said, f1_score(shared, said.total() - shared, true.total() - shared)
    )


def summarize(questions, metrics):
    by_topic = {}
    for question, answer in zip(questions, metrics, strict=True):
        by_topic.setdefault(question.topic, []).append(answer.exact)
    rows = [TopicMetrics(topic, mean(exact)) for topic, exact in by_topic.items()]
    return CaseMetrics(
        mean(answer.exact for answer in metrics), mean(answer.word_f1 for answer in metrics), rows
    )


def evaluate_answers(questions, solutions, replies, test_cases):
    metrics = list(map(score_answer, solutions, replies))
    case_metrics, plots = [], []
    for case, case_questions, _, _, results in test_cases.iter(
        questions, solutions, replies, metrics
    ):
        case_metrics.append((case, summarize(case_questions, results)))
        good = sum(answer.word_f1 >= 0.5 for answer in results)
        counts = [len(results) - good, good]
        plots.append((case, [Histogram("Word F1", "F1", "Answers", [0, 0.5, 1], counts)]))
    return EvaluationResults(list(zip(questions, metrics, strict=True)), case_metrics, plots)


evaluate_answers.measures = {
    "exact_match": Computed(lower_is_better=False),
    "word_f1": Computed(lower_is_better=False),
}


if __name__ == "__main__":
    pairs = [(Question(*fields), Solution(answer)) for *fields, answer in QUESTIONS]
    suite = TestSuite("reading", test_cases=[TestCase("short passages", test_samples=pairs)])
    test(Model("last-two-words", last_two_words), suite, evaluate_answers)

    evaluation = ts.Store().evaluation("last-two-words")
    print(evaluation.sql("SELECT test_case, label, name, value FROM metrics"))
    print(
        evaluation.sql("SELECT sample.text, inference.answer FROM samples WHERE NOT metrics.exact")
    )
