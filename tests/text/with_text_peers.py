"""Runs seqeval or jiwer, in their own environment, on the cases in standard input."""

import json
import sys


def spans(truth, predictions, scheme):
    from seqeval import metrics
    from seqeval import scheme as schemes

    strict = {"mode": "strict", "scheme": getattr(schemes, scheme)} if scheme else {}
    return metrics.classification_report(
        truth, predictions, output_dict=True, zero_division=0, **strict
    )


def transcripts(truth, predictions, normalised):
    import jiwer

    if normalised:
        steps = jiwer.ToLowerCase, jiwer.RemovePunctuation, jiwer.RemoveMultipleSpaces, jiwer.Strip
        normalise = jiwer.Compose([step() for step in steps])
        truth, predictions = normalise(truth), normalise(predictions)
    words = jiwer.process_words(truth, predictions)
    names = "wer", "substitutions", "deletions", "insertions"
    return {name: getattr(words, name) for name in names} | {"cer": jiwer.cer(truth, predictions)}


if __name__ == "__main__":
    job = {"spans": spans, "transcripts": transcripts}[sys.argv[1]]
    print(json.dumps([job(*case) for case in json.load(sys.stdin)], default=float))
