"""Records an agent's results, and scores a finished test as an ordinary evaluation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset._core.results.run_data import new_id
from truthset._core.running.assembly import assemble
from truthset._core.running.plan import Plan
from truthset._core.running.scoring import score
from truthset._tasks.novelty.answers import CLASSIFICATION, DETECTION, Answers
from truthset.harness._database import Key, SessionDatabase, pack, unpack
from truthset.harness._protocol import ProtocolError
from truthset.harness._records import WHOLE_TEST, Progress, Session
from truthset.harness._rules import RED_LIGHT
from truthset.harness._served_tests import BlindTest, NoveltyTest, ServedTest
from truthset_evaluators.novelty.summary import reaction
from truthset_schemas.errors import counted, shown


@dataclass(frozen=True)
class Post:
    """Parsed results. Parsing is slow, so it happens outside the transaction."""

    test: ServedTest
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
        return cls(test, kind, number, answers, pack(answers), hits)

    def record(
        self, database: SessionDatabase, session: Session, key: Key, progress: Progress
    ) -> None:
        """Store the results. A repost must be identical, so an agent cannot probe the score."""
        kind, number = self.kind, self.number
        if (earlier := database.post(key, number, kind)) is not None:
            if not _same(earlier, self.answers):
                raise self._repost_error(earlier)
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

    def _repost_error(self, earlier: Answers) -> ProtocolError:
        before, now = (
            dict(zip(post.rows.tolist(), post.values, strict=True))
            for post in (earlier, self.answers)
        )
        row = min(row for row in before.keys() | now.keys() if before.get(row) != now.get(row))
        scope = "the test" if self.number == WHOLE_TEST else f"round {self.number}"
        return ProtocolError(
            "DetectionRepost" if self.kind == DETECTION else "ResultsRepost",
            f"{scope} already has its {self.kind.lstrip('$')}, which cannot be changed: the row "
            f"of {shown(self.test.ids[row])} differs from the one posted before",
        )


def _same(earlier: Answers | None, now: Answers) -> bool:
    if earlier is None or not np.array_equal(earlier.rows, now.rows):
        return False
    return bool(earlier.values.array.equals(now.values.array))


def evaluation_of(
    test: ServedTest, session: Session, progress: Progress, posts: Sequence[tuple[int, str, bytes]]
) -> Evaluation:
    """Score a test. Its id was fixed on completion, so a retry after a crash stores it once."""
    closing = {kind for number, kind, _ in posts if number == WHOLE_TEST}
    answers: dict[str, list[Answers]] = {}
    for number, kind, packed in posts:
        if number == WHOLE_TEST or kind not in closing:
            answers.setdefault(kind, []).append(unpack(packed))
    plan = Plan(test.case)
    results = score(test.evaluator, plan.batch(test.inferences(answers)), progress=False)
    return assemble(
        plan,
        test.evaluator,
        results,
        model=session.agent,
        model_version=session.id,
        warnings=_run_warnings(session, progress),
        id=progress.evaluation_id or new_id(),
    )


def _run_warnings(session: Session, progress: Progress) -> list[str]:
    """Warnings about advantages that this run had, for whoever compares runs."""
    hints = [key if key == RED_LIGHT else f"{key}={value}" for key, value in session.hints.items()]
    notes = [f"the agent had the hints {', '.join(hints)}"] if hints else []
    if progress.at_once:
        notes.append("the agent was given the whole test at once, not round by round")
    return notes


def scores_of(test: ServedTest, evaluation: Evaluation) -> dict[str, Any]:
    """All that the agent may ever be told: a blind case's score, or SAIL-ON's metrics."""
    if isinstance(test, BlindTest):
        return {"score": evaluation.score}
    metrics = evaluation.metrics
    return {name: metrics[name] for name in metrics if not name.startswith("m_acc_round_")}


def reply_of(scores: Mapping[str, Any], baseline: Mapping[str, Any] | None) -> dict[str, Any]:
    """The scores under SAIL-ON's two levels of keys."""
    reply: dict[str, Any] = {}
    for name, value in {**scores, **(reaction(scores, baseline) if baseline else {})}.items():
        group, _, inner = name.partition("/")
        if inner:
            reply.setdefault(group, {})[inner] = bool(value) if inner.startswith("Is ") else value
        elif not name.startswith("nmi") or scores["nmi_samples"]:
            reply[name] = value
    return reply
