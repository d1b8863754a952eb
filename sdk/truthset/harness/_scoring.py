"""Turns a finished test into an ordinary evaluation, and that into the agent's reply."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from truthset._core.results.evaluation import Evaluation
from truthset._core.results.run_data import new_id
from truthset._core.running.assembly import assemble
from truthset._core.running.plan import Plan
from truthset._core.running.scoring import score
from truthset._tasks.novelty.answers import Answers
from truthset.harness._database import unpack
from truthset.harness._records import WHOLE_TEST, Progress, Session
from truthset.harness._rules import RED_LIGHT
from truthset.harness._served_tests import BlindTest, ServedTest
from truthset_evaluators.novelty.summary import reaction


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
