"""Clips of sound events for tests, written as tuples."""

import numpy as np

import truthset as ts
from support import SHARED
from truthset import sound
from truthset.sound import SoundEventEvaluator, Tag

SOUND = SHARED / "data" / "sound"


def event(place):
    if not isinstance(place, sound.Geometry):
        place = (sound.TimeInterval if len(place) == 2 else sound.BoundingBox)(place)
    return sound.SoundEvent(place)


def scored(scores):
    return [sound.PredictedTag(Tag("species", name), score) for name, score in scores.items()]


def annotation(*events, tags=""):
    """Each event is a place and its classes."""
    return sound.ClipAnnotation(
        sound_events=[
            sound.SoundEventAnnotation(event(place), [Tag("species", one) for one in names])
            for place, names in events
        ],
        tags=[Tag("species", one) for one in tags],
    )


def prediction(*events, tags=None):
    """Each event is a place and its scores by class."""
    return sound.ClipPrediction(
        sound_events=[
            sound.SoundEventPrediction(event(place), max(scores.values()), scored(scores))
            for place, scores in events
        ],
        tags=scored(tags or {}),
    )


def as_tests(pairs, classes="abc", duration=10):
    """A test case and predictions, from an annotation and a prediction for each clip."""
    clips = [
        sound.Clip(
            sound.Recording(f"{n}.wav", duration=duration), id=str(n), metadata={"site": n % 3}
        )
        for n in range(len(pairs))
    ]
    tags = classes and [Tag("species", one) for one in classes]
    case = sound.EvaluationSet("set", zip(clips, (one[0] for one in pairs), strict=True), tags=tags)
    return case, ts.Predictions("model", [one[1] for one in pairs])


def score(*pairs, classes="abc", duration=10, store=None, **options):
    case, found = as_tests(pairs, classes, duration)
    return ts.evaluate(found, case, SoundEventEvaluator(**options), store=store)


def random_rows(seed, clips=12, classes="abc"):
    """Rows of clip, start, end, class and score. Events of one class on one side never touch."""
    random = np.random.default_rng(seed)
    true, found = [], []
    for clip in range(clips):
        for name in classes:
            edges = np.sort(random.uniform(0, 10, 2 * random.integers(not clip, 4))).tolist()
            true += [(clip, *edges[at : at + 2], name, 1) for at in range(0, len(edges), 2)]
        for name in classes:
            source = name if random.random() < 0.7 else random.choice(list(classes))
            near = [row[1:3] for row in true if (row[0], row[3]) == (clip, source)]
            edges = np.append(
                np.ravel(near) + random.normal(0, 0.15, 2 * len(near)),
                random.uniform(0, 10, 2 * random.integers(0, 2)),
            )
            edges = np.sort(9.99 - abs(9.99 - abs(edges))).tolist()
            found += [
                (clip, *edges[at : at + 2], name, int(random.integers(1, 10)) / 10)
                for at in range(0, len(edges), 2)
            ]
    return true, found


def pairs_of(true, found, clips=12):
    return [
        (
            annotation(*((row[1:3], row[3]) for row in true if row[0] == clip)),
            prediction(*((row[1:3], {row[3]: row[4]}) for row in found if row[0] == clip)),
        )
        for clip in range(clips)
    ]
