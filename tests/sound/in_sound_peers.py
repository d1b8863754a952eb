"""Runs in the peers' environment: a function's name, its arguments on stdin, and JSON back."""

import json
import sys
import warnings

warnings.simplefilter("ignore")


def affinities(pairs):
    from soundevent import data
    from soundevent.evaluation import compute_affinity

    def made(kind, coordinates):
        return getattr(data, kind)(coordinates=coordinates)

    return [compute_affinity(made(*one), made(*other), *buffers) for one, other, buffers in pairs]


def loaded(paths):
    from soundevent import io

    found = []
    for one in map(io.load, paths):
        if hasattr(one, "evaluation_tags"):
            found.append([one.name, [tag.value for tag in one.evaluation_tags]])
        else:
            matches = [match for clip in one.clip_evaluations for match in clip.matches]
            paired = [match.affinity for match in matches if match.source and match.target]
            found.append([one.evaluation_task, one.score, len(matches), sum(paired)])
    return found


def tasks(runs):
    from soundevent import evaluation, io

    found = []
    for task, truth, predictions in runs:
        truth, predictions = io.load(truth), io.load(predictions)
        result = getattr(evaluation, task)(
            predictions.clip_predictions, truth.clip_annotations, truth.evaluation_tags
        )
        clips = sorted(result.clip_evaluations, key=lambda one: one.annotations.clip.recording.path)
        metrics = {one.term.name: one.value for one in result.metrics}
        found.append(
            [{str(one.annotations.clip.recording.path): one.score for one in clips}, metrics]
        )
    return found


def sed(runs):
    from sed_eval import sound_event

    found = []
    for true, predicted, length, collar, share in runs:
        labels = sorted({row[3] for row in true})
        metrics = {
            "segment": sound_event.SegmentBasedMetrics(labels, length),
            "event": sound_event.EventBasedMetrics(
                labels,
                evaluate_offset=bool(share),
                t_collar=collar,
                percentage_of_length=share or 0.5,
            ),
        }
        numbers = {}
        for family, metric in metrics.items():
            for clip in {row[0] for row in true + predicted}:
                metric.evaluate(*(events_of(side, clip) for side in (true, predicted)))
            overall, each = metric.results_overall_metrics(), metric.results_class_wise_metrics()
            for name, value in (overall["f_measure"] | overall["error_rate"]).items():
                numbers[f"{family}_{name.replace('f_measure', 'f1')}"] = value
            for label, own in each.items():
                numbers[f"{label}.{family}_f1"] = own["f_measure"]["f_measure"]
                numbers[f"{label}.{family}_error_rate"] = own["error_rate"]["error_rate"]
        found.append(numbers)
    return found


def events_of(rows, clip):
    keys = "filename", "onset", "offset", "event_label"
    return [dict(zip(keys, ["clip", *row[1:4]], strict=True)) for row in rows if row[0] == clip]


def psds(runs):
    import pandas as pd
    from psds_eval import PSDSEval

    def table(rows):
        columns = ["filename", "onset", "offset", "event_label"]
        return pd.DataFrame([[str(row[0]), *row[1:4]] for row in rows], columns=columns)

    found = []
    for true, predicted, clips, (dtc, gtc, cttc, *rest) in runs:
        durations = pd.DataFrame({"filename": list(map(str, range(clips))), "duration": 10.0})
        peer = PSDSEval(dtc, gtc, cttc, ground_truth=table(true), metadata=durations)
        for least in sorted({row[4] for row in predicted}):
            peer.add_operating_point(table([row for row in predicted if row[4] >= least]))
        found.append([peer.psds(*rest).value, peer.compute_macro_f_score(table(predicted))[0]])
    return found


print(json.dumps(globals()[sys.argv[1]](json.load(sys.stdin))))
