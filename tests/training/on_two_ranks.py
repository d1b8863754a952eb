"""One of two ranks, which meet through a file and talk on loopback. It prints what it saw."""

import json
import os
import sys
import warnings
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import truthset as ts
from truthset.evaluators import ClassificationEvaluator

COUNT = 11
generator = torch.Generator().manual_seed(0)
LOGITS = torch.randn(COUNT, 3, generator=generator).bfloat16()
LABELS = torch.arange(COUNT) % 3


@dataclass(frozen=True)
class Answer(ts.Inference):
    value: float


class Inverse(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        return ts.SampleResult(score=1 / inference.value)


def classifier(**options):
    return ts.Accumulator(ClassificationEvaluator(), scores="logits", **options)


def sampled(metric, *, with_ids, shuffle=False):
    data = TensorDataset(LOGITS, LABELS, torch.arange(COUNT))
    for logits, labels, ids in DataLoader(
        data, 4, sampler=DistributedSampler(data, shuffle=shuffle)
    ):
        metric.update(logits, labels, ids=ids if with_ids else None)
    return metric


def given(rows, ids=None, **options):
    metric = classifier(**options)
    metric.update(LOGITS[rows], LABELS[rows], ids=ids)
    return metric


def answering(answer):
    metric = ts.Accumulator(Inverse())
    metric.update([answer], [ts.GroundTruth()])
    return metric


def outcome(metric, **arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            numbers = metric.compute(**arguments)
        except ts.TruthsetError as error:
            return {"error": f"{type(error).__name__}: {error}"}
    evaluation = metric.evaluation
    return {
        "numbers": numbers,
        "warnings": [str(warning.message) for warning in caught],
        "samples": evaluation and len(evaluation),
        "choices": evaluation and list(map(str, evaluation.reader_choices)),
    }


def main(rank, folder):
    @dataclass(frozen=True)
    class Local(Answer):
        pass

    stored = sampled(classifier(store=folder / "store"), with_ids=True, shuffle=True)
    alone = [distributed.new_group([number]) for number in range(2)][rank]
    with torch.inference_mode():
        seen = {"padded": outcome(stored, step=3), "again": outcome(stored, step=3)}
    narrow = classifier()
    narrow.update(LOGITS[:1, : 3 - rank], LABELS[:1])
    blocked = given(slice(rank, None, 2), store=folder / f"blocked-{rank}")
    (folder / f"blocked-{rank}").write_text("in the way")
    return seen | {
        "no ids": outcome(sampled(classifier(), with_ids=False)),
        "uneven": outcome(given(slice(rank, None, 2))),
        "first empty": outcome(given(slice(None)) if rank else classifier()),
        "all empty": outcome(classifier()),
        "unsharded": outcome(given(slice(None), range(COUNT))),
        "ids by rank": outcome(given(slice(rank, None, 2), range(6 - rank))),
        "other widths": outcome(narrow),
        "other classes": outcome(given(slice(None), classes=["a", "b", str(rank)])),
        "bad step": outcome(given(slice(None)), step=0.5 if rank else 1),
        "bad evaluator": outcome(answering(Answer(1 - rank))),
        "unpicklable": outcome(answering(Local(1) if rank else Answer(1))),
        "bad store": outcome(blocked),
        "own types": outcome(answering(Answer(1 + rank))),
        "own group": outcome(given(slice(2 + rank), process_group=alone)),
        "local": outcome(given(slice(2), distributed=False)) if rank else None,
        "peer gone": None if rank else outcome(given(slice(None))),
    }


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), Path(sys.argv[2])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    meeting, patience = (folder / "meeting").as_uri(), timedelta(seconds=200)
    distributed.init_process_group("gloo", meeting, patience, world_size=2, rank=rank)
    print(json.dumps(main(rank, folder)), flush=True)
    os._exit(0)  # Rank 1 leaves as a crash would, while rank 0 is waiting for it.
