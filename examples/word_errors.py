"""A corpus-level metric from two tables, with slices, an interval and a gate."""

import random
from dataclasses import dataclass

import truthset as ts
from truthset.analysis import Gate, check, interval
from truthset.measures import Mean, Ratio


@dataclass(frozen=True)
class Utterance(ts.Audio):
    accent: str


@dataclass(frozen=True)
class Transcript(ts.GroundTruth):
    text: str


@dataclass(frozen=True)
class Heard(ts.Inference):
    text: str


def edit_distance(said: list[str], true: list[str]) -> int:
    row = list(range(len(true) + 1))
    for word in said:
        above, row = row, [row[0] + 1]
        for i, other in enumerate(true):
            row.append(min(row[i] + 1, above[i + 1] + 1, above[i] + (word != other)))
    return row[-1]


class WordErrors(ts.Evaluator):
    score_metric = "wer"
    measures = {
        "wer": Ratio("edits", "words", lower_is_better=True, description="Word error rate"),
        "exact": Mean("exact", lower_is_better=False),
    }

    def evaluate_sample(self, sample: Utterance, ground_truth: Transcript, inference: Heard):
        words = ground_truth.text.split()
        edits = edit_distance(inference.text.split(), words)
        return ts.SampleResult(metrics={"edits": edits, "words": len(words), "exact": edits == 0})


def made_up_tables() -> tuple[list[dict], list[dict]]:
    """Make tables like your data frames. The model drops more words of one accent."""
    rng, truth, heard = random.Random(0), [], []
    for number in range(300):
        accent = rng.choice(["irish", "welsh"])
        words = rng.choices(["please", "call", "me", "back", "today"], k=rng.randint(3, 12))
        kept = [word for word in words if rng.random() > (0.2 if accent == "welsh" else 0.05)]
        text = " ".join(words)
        truth.append({"id": number, "locator": f"{number}.wav", "accent": accent, "text": text})
        heard.append({"id": number, "text": " ".join(kept)})
    return truth, heard


if __name__ == "__main__":
    truth, heard = made_up_tables()
    case = ts.TestCase.from_table("calls", truth, sample=Utterance, ground_truth=Transcript)
    predictions = ts.Predictions.from_table("asr-v2", heard, inference=Heard)
    evaluation = ts.evaluate(predictions, case, WordErrors(), store=ts.Store())

    for accent, part in evaluation.by("accent").items():
        wer = interval(part)
        print(f"{accent}: {wer.value:.3f}, from {wer.low:.3f} to {wer.high:.3f}")
    print(check(evaluation, Gate("wer", max=0.1, by="accent")))
