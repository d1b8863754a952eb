"""Feedback: ground truth that an agent may request, within its budget."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truthset._tasks.novelty.answers import (
    CHARACTERIZATION,
    CLASSIFICATION,
    DETECTION,
    TRANSCRIPTION,
)
from truthset.harness._database import Key, SessionDatabase
from truthset.harness._protocol import ProtocolError
from truthset.harness._records import WHOLE_TEST, Progress, Session
from truthset.harness._rules import RED_LIGHT, Rules
from truthset.harness._served_tests import NoveltyTest, score_rows
from truthset_evaluators.novelty.summary import normalized_mutual_information
from truthset_schemas.errors import listed, shown

LABELS, SCORE = "labels", "score"
_SUMMARIES = (SCORE, CHARACTERIZATION)
# The result that must be posted first, where it differs from the type of feedback. An agent that
# gets labels without classifying can no longer classify that round.
_REQUIRED_RESULT = {CLASSIFICATION: DETECTION, LABELS: DETECTION, SCORE: CLASSIFICATION}


@dataclass(frozen=True)
class Feedback:
    """Answers one request, inside a database transaction."""

    database: SessionDatabase
    rules: Rules
    session: Session
    key: Key
    test: NoveltyTest
    progress: Progress

    def give(self, requested: str, ids: Sequence[str]) -> str:
        """The reply, as CSV."""
        kind, progress = self._kind(requested), self.progress
        number = self._round(ids)
        progress.require_posted(number, [_REQUIRED_RESULT.get(kind, kind), DETECTION])
        rows = [] if kind in _SUMMARIES else self._requested_rows(number, ids)
        if not self._is_open(kind, number):
            return ""
        if kind in _SUMMARIES:
            lines = [self._accuracy(number) if kind == SCORE else self._mutual_information(number)]
        else:
            rows = self._within_budget(kind, number, rows)
            values = self._values(kind, number, rows)
            lines = [[self.test.ids[row], *cells] for row, cells in zip(rows, values, strict=True)]
        progress.mark_feedback_given(number)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(lines)
        return text.getvalue()

    def _kind(self, requested: str) -> str:
        test = self.test
        offered = [DETECTION]
        if test.labels is not None:
            offered += [CLASSIFICATION, LABELS]
            offered += _SUMMARIES if self.rules.scores == "rounds" else ()
        if "text" in test.truth:
            offered.append(TRANSCRIPTION)
        kind = LABELS if requested == "label" else requested
        if kind not in offered:
            raise ProtocolError(
                "InvalidFeedbackType",
                f"there is no feedback of type {shown(requested)}: "
                f"this test has {listed(offered, 9)}",
            )
        return CLASSIFICATION if kind == LABELS and not test.domain.nearest else kind

    def _round(self, ids: Sequence[str]) -> int:
        """The round last posted. The protocol does not say which one is meant."""
        progress = self.progress
        is_replay = 0 <= progress.last_posted < progress.answered and (
            not ids or not set(ids).isdisjoint(self.test.ids[progress.rows(progress.last_posted)])
        )
        return progress.last_posted if is_replay else progress.answered

    def _requested_rows(self, number: int, ids: Sequence[str]) -> list[int]:
        span, requested = self.progress.rows(number), set(ids)
        served = enumerate(self.test.ids[span], span.start)
        rows = [row for row, sample_id in served if sample_id in requested or not ids]
        if not rows:
            raise ProtocolError(
                "FeedbackOutsideRound",
                f"feedback is only for round {number}, the last posted, which has none of "
                f"{listed(ids)}",
            )
        return rows

    def _is_open(self, kind: str, number: int) -> bool:
        """Feedback starts once the agent has said that the world has changed, or was told so."""
        test, alarm = self.test, self.progress.alarm
        if kind == CLASSIFICATION and not test.domain.labels_need_alarm:
            return True
        if RED_LIGHT in self.session.hints and test.red_light is not None:
            given = test.red_light // self.progress.round_size
            alarm = given if alarm is None else min(alarm, given)
        return alarm is not None and alarm <= number

    def _within_budget(self, kind: str, number: int, rows: list[int]) -> list[int]:
        """A row that was given before is free, so that a repeated request is harmless."""
        metadata = self.test.metadata(self.session.hints)
        budget = metadata.get("feedback_max_ids", 0)
        if kind == DETECTION:
            budget = metadata.get("max_detection_feedback_ids", budget)
        if kind == LABELS and not all(self.test.nearest[self.progress.rows(number)]):
            kind = CLASSIFICATION  # Both give the true class, and must not make two budgets.
        granted = self.database.granted(self.key, number, kind)
        left = max(budget - len(granted), 0) if number == self.progress.answered else 0
        new = [row for row in rows if row not in granted][:left]
        self.database.grant(self.key, number, kind, new)
        if not (given := sorted(granted.union(new).intersection(rows))):
            raise ProtocolError(
                "FeedbackBudgetExceeded",
                f"round {number} has no {kind} feedback left: the budget is {budget:,} ids a "
                "round, and nothing carries over",
            )
        return given

    def _values(self, kind: str, number: int, rows: list[int]) -> list[list[Any]]:
        test = self.test
        if kind == DETECTION:
            return [[int(novel)] for novel in test.truth["novel"].values_at(np.array(rows))]
        if kind == TRANSCRIPTION:
            return [[distance] for distance in self._distances(number, rows)]
        labels = test.truth["label"].values_at(np.array(rows))
        if kind == LABELS:
            return [[label] for label in labels]
        # A hint may change what the agent is told of the classes, but not what is clamped.
        known = test.metadata({}).get("known_classes")
        return [
            test.nearest[row] or [label if known is None else min(label, known)]
            for row, label in zip(rows, labels, strict=True)
        ]

    def _distances(self, number: int, rows: list[int]) -> list[int]:
        posted = self.database.post(self.key, number, TRANSCRIPTION)
        if posted is None:
            raise ProtocolError("ResultsRequired", f"round {number} has no transcription yet")
        predicted = posted.values.values_at(np.searchsorted(posted.rows, rows))
        true = self.test.truth["text"].values_at(np.array(rows))
        spaced = (map(_sail_on_spacing, texts) for texts in (true, predicted))
        return list(map(edit_distance, *spaced))

    def _accuracy(self, number: int) -> list[Any]:
        hits = self.database.hits(self.key, number, CLASSIFICATION)
        return ["accuracy", hits / self.progress.rows(number).stop]

    def _mutual_information(self, number: int) -> list[Any]:
        """Each cluster's purity is withheld: with small clusters it would spell out the classes."""
        posts = (
            self.database.post(self.key, place, CHARACTERIZATION) for place in (WHOLE_TEST, number)
        )
        posted = next(filter(None, posts), None)
        if posted is None or self.test.labels is None:
            raise ProtocolError("ResultsRequired", f"round {number} has no characterization yet")
        clusters = score_rows(posted).highest()
        return ["nmi", normalized_mutual_information(self.test.labels[posted.rows], clusters)]


def _sail_on_spacing(text: str) -> str:
    """SAIL-ON's spacing: every run of word characters, or of others, is set off by a space."""
    kept = re.sub('[;"|]', "", text.strip(" \"'"))
    return " ".join(run.strip() for run in re.split(r"(\W+)", kept.replace("  ", " ")))


def edit_distance(first: str, second: str) -> int:
    """The Levenshtein distance between two strings."""
    codes, steps = np.array(list(map(ord, second)), np.int64), np.arange(len(second) + 1)
    costs = steps
    for letter in first:
        best = np.minimum(costs[1:] + 1, costs[:-1] + (codes != ord(letter)))
        costs = np.minimum.accumulate(np.append(costs[0] + 1, best) - steps) + steps
    return int(costs[-1])
