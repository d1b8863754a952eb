"""A small Kolena-style workflow: questions whose answer is a number."""

from dataclasses import dataclass, field

from truthset import workflow


@dataclass(frozen=True)
class Question(workflow.Text):
    number: int
    metadata: workflow.Metadata = field(default_factory=dict)


@dataclass(frozen=True)
class Solution(workflow.GroundTruth):
    value: int


@dataclass(frozen=True)
class Reply(workflow.Inference):
    value: int


_, TestCase, TestSuite, Model = workflow.define_workflow("quiz", Question, Solution, Reply)


def pairs(*numbers, **metadata):
    return [(Question(f"{n} doubled", n, metadata), Solution(2 * n)) for n in numbers]


class Solver:
    """Is off by one on odd numbers, and remembers what it was asked."""

    def __init__(self, fails_on=()):
        self.asked, self.fails_on = [], fails_on

    def __call__(self, question):
        self.asked.append(question.number)
        if question.number in self.fails_on:
            raise OSError("no answer")
        return Reply(2 * question.number + question.number % 2)
