"""Records one type of a round's results."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset._tasks.novelty.answers import CLASSIFICATION, DETECTION, Answers
from truthset.harness._database import Key, SessionDatabase, pack
from truthset.harness._errors import ProtocolError
from truthset.harness._records import WHOLE_TEST, Progress, Session
from truthset.harness._served_tests import NoveltyTest, ServedTest
from truthset_schemas.errors import counted, shown


@dataclass(frozen=True)
class Post:
    """Parsed results. Parsing is slow, so it happens outside the transaction."""

    kind: str
    number: int
    answers: Answers
    packed: bytes
    hits: int | None

    @classmethod
    def of(cls, test: ServedTest, kind: str, number: int, answers: Answers) -> Post:
        hits = None
        if kind == CLASSIFICATION and isinstance(test, NoveltyTest) and test.labels is not None:
            hits = int(np.count_nonzero(test.ranks(answers) == 1))
        return cls(kind, number, answers, pack(answers), hits)

    def record(
        self,
        database: SessionDatabase,
        session: Session,
        key: Key,
        test: ServedTest,
        progress: Progress,
    ) -> None:
        """Store the results. A repost must be identical, so an agent cannot probe the score."""
        kind, number = self.kind, self.number
        if (earlier := database.post(key, number, kind)) is not None:
            if not _same(earlier, self.answers):
                raise self._repost_error(earlier, test)
        elif number == WHOLE_TEST and _same(database.post(key, 0, kind), self.answers):
            number = 0  # A resumed run has begun again.
        else:
            progress.accept(kind, number)
            self._update_progress(session, progress)
            hits = self.hits
            if hits is not None:
                hits += database.hits(key, number - 1, kind)
            database.add_post(key, number, kind, self.packed, hits)
        progress.last_posted = progress.answered if number == WHOLE_TEST else number

    def _update_progress(self, session: Session, progress: Progress) -> None:
        if self.kind == DETECTION and progress.alarm is None:
            is_raised = self.answers.scores[:, 0].max() > session.threshold
            progress.alarm = self.number if is_raised else None
        if self.kind == CLASSIFICATION:
            width = self.answers.scores.shape[1]
            progress.classes = progress.classes or width
            if width != progress.classes:
                raise ProtocolError(
                    "MalformedResults",
                    f"the classification file, from row 1: each row has {counted(width, 'score')}, "
                    f"but those of round 0 have {progress.classes:,}",
                )

    def _repost_error(self, earlier: Answers, test: ServedTest) -> ProtocolError:
        before, now = (
            dict(zip(post.rows.tolist(), post.values, strict=True))
            for post in (earlier, self.answers)
        )
        row = min(row for row in before.keys() | now.keys() if before.get(row) != now.get(row))
        scope = "the test" if self.number == WHOLE_TEST else f"round {self.number}"
        return ProtocolError(
            "DetectionRepost" if self.kind == DETECTION else "ResultsRepost",
            f"{scope} already has its {self.kind.lstrip('$')}, which cannot be changed: the row "
            f"of {shown(test.ids[row])} differs from the one posted before",
        )


def _same(earlier: Answers | None, now: Answers) -> bool:
    if earlier is None or not np.array_equal(earlier.rows, now.rows):
        return False
    return bool(earlier.values.array.equals(now.values.array))
