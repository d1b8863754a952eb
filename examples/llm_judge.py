"""A model and a judge behind an API: calls overlap, are retried, and are not paid for twice."""

import asyncio
import random
from dataclasses import dataclass

import truthset as ts
from truthset.measures import Mean


@dataclass(frozen=True)
class Reply(ts.Inference):
    text: str


async def complete(prompt: str) -> str:
    """Simulate the client of a language model, which is slow and sometimes times out."""
    await asyncio.sleep(0.05)
    if random.random() < 0.02:
        raise TimeoutError("no answer")
    return random.Random(prompt).choices(["no", "yes"], [9, 1])[0]


async def ask(question: ts.Text) -> Reply:
    return Reply(await complete(question.text))


class Judge(ts.Evaluator):
    version = "prompt-3"  # Change it when the verdicts may change.
    score_metric = "hallucination_rate"
    measures = {"hallucination_rate": Mean("invented", lower_is_better=True)}

    async def evaluate_sample(self, sample, ground_truth, inference):
        verdict = await complete(f"Is {inference.text!r} an invented answer to {sample.text!r}?")
        return ts.SampleResult(metrics={"invented": verdict == "yes"})


if __name__ == "__main__":
    questions = [(ts.Text(f"Is {number} prime?"), ts.GroundTruth()) for number in range(200)]
    case, model = ts.TestCase("primes", questions), ts.Model("chat", ask, version="2026-01")
    for _ in range(2):  # The second run calls neither the model nor the judge.
        evaluation = ts.evaluate(model, case, Judge(), store=ts.Store(), concurrency=32, retries=5)
        print(evaluation.metrics, f"with {evaluation.reused} inferences reused")
