"""Write an evaluator for a task of your own: here, finding who speaks when."""

from dataclasses import dataclass

import truthset as ts
from truthset.annotation import LabeledTimeSegment as Turn
from truthset.matching import iou, match
from truthset.measures import F1, Recall


@dataclass(frozen=True)
class Call(ts.Audio):
    line: str


@dataclass(frozen=True)
class Transcript(ts.GroundTruth):
    turns: list[Turn]


@dataclass(frozen=True)
class Diarization(ts.Inference):
    turns: list[Turn]


class TurnEvaluator(ts.Evaluator):
    score_metric = "turn_recall"
    measures = {"turn_recall": Recall(), "speaker_f1": F1(average="macro")}

    def __init__(self, threshold: float = 0.5) -> None:
        self.threshold = threshold

    def evaluate_sample(self, sample, ground_truth, inference):
        # Pair by time alone. A turn given to the wrong speaker keeps its affinity, and scores 0.
        matches = match(
            inference.turns,
            ground_truth.turns,
            affinity=iou,
            threshold=self.threshold,
            method="optimal",
            by_label=False,
        )
        return ts.SampleResult(matches)


case = ts.TestCase(
    "support calls",
    [
        (Call("1.wav", "landline"), Transcript([Turn(0, 4, "agent"), Turn(4, 9, "caller")])),
        (Call("2.wav", "mobile"), Transcript([Turn(0, 3, "agent"), Turn(3, 8, "caller")])),
        (Call("3.wav", "mobile"), Transcript([Turn(1, 6, "caller")])),
    ],
)
predictions = ts.Predictions(
    "diarizer",
    [
        Diarization([Turn(0, 4.2, "agent"), Turn(4.2, 9, "caller")]),
        Diarization([Turn(0, 2.8, "agent"), Turn(2.8, 8, "agent")]),
        Diarization([]),
    ],
)


if __name__ == "__main__":
    store = ts.Store()
    evaluation = ts.evaluate(predictions, case, TurnEvaluator(), store=store)
    print(evaluation.metrics, evaluation.labels["caller"])

    # The measures are stored, so slicing later needs no evaluator.
    for line, part in store.evaluation("diarizer").by("line").items():
        print(f"  on {line}: {part.score:.2f}")
    print(evaluation.sql("SELECT source_label, target_label, affinity, score, status FROM matches"))
