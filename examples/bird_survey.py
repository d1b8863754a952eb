"""A dawn survey at two sites, and a model that predicts species in three-second windows."""

import random
from dataclasses import dataclass

import truthset as ts
from truthset import sound

SPECIES = [sound.Tag("species", name) for name in ("Robin", "Wren", "Blackcap")]
WINDOW, MINUTE = 3, 60
rng = random.Random(0)


@dataclass(frozen=True)
class Survey(sound.Clip):
    site: str


def calls() -> sound.ClipAnnotation:
    starts = sorted(rng.uniform(0, MINUTE - 1) for _ in range(25))
    boxes = [sound.BoundingBox((start, 2000, start + 0.4, 7000)) for start in starts]
    events = [
        sound.SoundEventAnnotation(sound.SoundEvent(box), [rng.choice(SPECIES)]) for box in boxes
    ]
    return sound.ClipAnnotation(sound_events=events)


def listen(clip: Survey) -> sound.ClipPrediction:
    """Simulate a model. Traffic drowns half of the calls."""
    events = []
    for start in range(0, MINUTE, WINDOW):
        heard = [
            sound.PredictedTag(call.tags[0], rng.uniform(0.3, 1))
            for call in truths[clip].sound_events
            if start <= call.sound_event.geometry.coordinates[0] < start + WINDOW
            and rng.random() < (0.5 if clip.site == "roadside" else 0.95)
        ]
        if heard:
            window = sound.SoundEvent(sound.TimeInterval((start, start + WINDOW)))
            events.append(
                sound.SoundEventPrediction(window, max(tag.score for tag in heard), heard)
            )
    return sound.ClipPrediction(sound_events=events)


truths = {
    Survey(sound.Recording(f"{site}-{day}.wav", duration=MINUTE), site): calls()
    for site in ("wood", "roadside")
    for day in range(10)
}
survey = sound.EvaluationSet("dawn", truths.items(), tags=SPECIES)

if __name__ == "__main__":
    evaluation = ts.evaluate(
        ts.Model("listener", listen), survey, sound.SoundEventEvaluator(window=WINDOW)
    )

    for site, part in evaluation.by("site").items():
        one_to_one, by_window = part.metrics["recall"], part.metrics["window_call_recall"]
        print(
            f"{site}: {one_to_one:.0%} of calls are paired, and {by_window:.0%} are found in their "
            "window"
        )
    print(
        evaluation.sql(
            "SELECT target_label, status, count(*) FROM matches GROUP BY ALL ORDER BY ALL"
        )
    )
