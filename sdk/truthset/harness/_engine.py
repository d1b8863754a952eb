"""The session engine behind both harnesses.

It raises a `ProtocolError` for what the agent may be told. Any other error is the operator's, and
may quote the ground truth.
"""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import threading
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from truthset._core.results.evaluation import Evaluation
from truthset._core.results.run import new_id
from truthset._core.store.store import Store
from truthset._core.store.syncing import make_folder, sync_folder, write_synced
from truthset._tasks.novelty.answers import CLASSIFICATION, checked_kind
from truthset.harness._blind import BLIND, describe_samples
from truthset.harness._catalog import Catalog, Sources
from truthset.harness._checks import (
    check_size,
    checked_round,
    checked_text,
    checked_texts,
    checked_threshold,
)
from truthset.harness._errors import ProtocolError, blaming_client
from truthset.harness._feedback import Feedback
from truthset.harness._ledger import Key, Ledger
from truthset.harness._posting import Post
from truthset.harness._records import INFERENCES, Progress, Session
from truthset.harness._rules import Rules, granted_hints
from truthset.harness._scoring import evaluation_of, reply_of, scores_of
from truthset.harness._tests import BlindTest, NoveltyTest, Served
from truthset_evaluators.novelty.summary import round_accuracy
from truthset_schemas.cases import content_of
from truthset_schemas.errors import InputError, counted, shown


class Engine:
    """A `Service` that keeps its sessions and evaluations in a store, or else in memory."""

    def __init__(
        self, sources: Sources, rules: Rules, store: Store | None, *, confined: bool = False
    ) -> None:
        self._rules, self._store, self._scoring = rules, store, threading.Lock()
        self._folder = folder = scratch_for(self) if store is None else store.path / "harness"
        self._ledger = Ledger(None if store is None else folder / "sessions.sqlite")
        self.catalog = Catalog(sources, rules, self._ledger.secret, folder, confined=confined)

    def test_ids(self, protocol: str, domain: str) -> list[str]:
        return self.catalog.listed_ids(*_checked_place(protocol, domain))

    def open_session(
        self,
        test_ids: Sequence[str],
        protocol: str,
        domain: str,
        agent: str,
        hints: Sequence[str],
        threshold: float,
    ) -> str:
        protocol, domain = _checked_place(protocol, domain)
        tests = list(filter(None, (one.strip() for one in checked_texts("test_ids", test_ids))))
        if not tests:
            raise ProtocolError("EmptyFile", "a session needs one or more test ids")
        self.catalog.require(protocol, domain, tests)
        session = Session(
            str(uuid.uuid4()),
            checked_text("novelty_detector_version", agent),
            protocol,
            domain,
            granted_hints(self._rules, checked_texts("hints", hints)),
            checked_threshold(threshold),
        )
        with self._ledger.transaction():
            self._ledger.add_session(session, {one: f"{protocol}/{domain}/{one}" for one in tests})
        return session.id

    def finished_tests(self, session_id: str) -> list[str]:
        with self._ledger.transaction():
            begun = self._ledger.begun(self._session(session_id).id)
        return [test for test, progress in begun.items() if progress.completed]

    def metadata(self, session_id: str, test_id: str) -> dict[str, Any]:
        session, test = self._test((session_id, test_id))
        return test.metadata(session.hints)

    def dataset(self, session_id: str, test_id: str, round_id: int | None) -> list[str]:
        test = self._test((session_id, test_id))[1]
        return list(test.ids[self._serve((session_id, test_id), test, round_id)])

    def samples(self, session_id: str, test_id: str, round_id: int | None) -> list[Any]:
        test = self._test((session_id, test_id))[1]
        if not isinstance(test, BlindTest):
            raise ProtocolError("WrongProtocol", "a SAIL-ON test has ids: use dataset_request")
        return describe_samples(test.blind, self._serve((session_id, test_id), test, round_id))

    def post_files(
        self, session_id: str, test_id: str, round_id: int | None, texts: Mapping[str, str]
    ) -> None:
        check_size(sum(map(len, texts.values())))
        with blaming_client("BadParameter"):
            posted = {checked_kind(kind): text for kind, text in texts.items()}
        if not posted or len(posted) < len(texts):
            raise ProtocolError(
                "BadParameter", "a post takes one or more types of result, once each"
            )
        self._post((session_id, test_id), round_id, posted)

    def post_inferences(
        self, session_id: str, test_id: str, round_id: int | None, inferences: list[Any]
    ) -> None:
        self._post((session_id, test_id), round_id, {INFERENCES: inferences})

    def feedback(self, session_id: str, test_id: str, kind: str, ids: Sequence[str]) -> str:
        key, ids = (session_id, test_id), checked_texts("feedback_ids", ids)
        session, test = self._novelty_test(key)
        # A power cut can undo only this round's grants, since the next post syncs them.
        with self._running(key, test, synced=False) as progress:
            feedback = Feedback(self._ledger, self._rules, session, key, test, progress)
            return feedback.give(checked_text("feedback_type", kind), ids)

    def round_scores(self, session_id: str, test_id: str, round_id: int | None) -> dict[str, Any]:
        key, number = (session_id, test_id), checked_round(round_id) or 0
        test = self._novelty_test(key, or_ended=True)[1]
        if self._rules.scores != "rounds":
            raise ProtocolError("ScoresWithheld", "the operator gives no scores for rounds")
        with self._ledger.transaction():
            progress = self._progress(key, test)
            progress.require_served(number)
            progress.require_posted(number, [CLASSIFICATION])
            progress.seal(number)
            self._ledger.save_progress(key, progress)
            classified = self._ledger.post(key, number, CLASSIFICATION)
        if classified is None or test.labels is None:
            return {}
        return {f"m_acc_round_{number}": round_accuracy(number, test.ranks(classified))}

    def complete(self, session_id: str, test_id: str) -> None:
        key = session_id, test_id
        test = self._test(key)[1]
        with self._ledger.transaction():
            progress = self._progress(key, test)
            if not progress.completed and not progress.unfinished():
                progress.evaluation_id = new_id()
            progress.completed = True
            self._ledger.save_progress(key, progress)
        if progress.evaluation_id:
            self._scores(key)

    def scores(self, session_id: str, test_id: str, baseline_id: str | None) -> dict[str, Any]:
        scores, baseline = self._scores((session_id, test_id)), None
        if baseline_id is not None:
            baseline = self._baseline((session_id, test_id), baseline_id)
        return {} if self._rules.scores == "none" else reply_of(scores, baseline)

    def terminate(self, session_id: str, logs: str | None) -> None:
        content = None if logs is None else logs.encode(errors="backslashreplace")
        check_size(len(content or b""))
        with self._ledger.transaction():
            session = self._session(session_id, or_ended=True)
            if content is not None:
                self._keep_logs(session, content)
            session.ended = True
            self._ledger.save_session(session)

    def unscored(self) -> list[Key]:
        """The tests that were completed, but whose scoring failed or was cut off."""
        with self._ledger.transaction():
            return self._ledger.unscored()

    def evaluation(self, session_id: str, test_id: str) -> Evaluation:
        """For the operator alone: it holds the ground truth."""
        key = session_id, test_id
        self._scores(key)
        with self._ledger.transaction():
            progress = self._finished(key)
        if self._store is None:
            return self._evaluate(key)[1]
        evaluator = self._test(key, or_ended=True)[1].evaluator
        return self._store.evaluation(str(progress.evaluation_id), evaluator=evaluator)

    def _session(self, session_id: str, *, or_ended: bool = False) -> Session:
        session = self._ledger.session(checked_text("session_id", session_id))
        if session is None:
            raise ProtocolError("session_id_invalid", f"there is no session {shown(session_id)}")
        if session.ended and not or_ended:
            raise ProtocolError("SessionEnded", f"the session {session_id} was terminated")
        return session

    def _owner(self, key: Key, *, or_ended: bool) -> Session:
        session = self._session(key[0], or_ended=or_ended)
        if not self._ledger.has_test((session.id, checked_text("test_id", key[1]))):
            raise ProtocolError("test_id_invalid", f"the session did not name {shown(key[1])}")
        return session

    def _test(self, key: Key, *, or_ended: bool = False) -> tuple[Session, Served]:
        with self._ledger.transaction():
            session = self._owner(key, or_ended=or_ended)
        return session, self.catalog.test((session.protocol, session.domain, key[1]))

    def _novelty_test(self, key: Key, *, or_ended: bool = False) -> tuple[Session, NoveltyTest]:
        session, test = self._test(key, or_ended=or_ended)
        if not isinstance(test, NoveltyTest):
            raise ProtocolError("WrongProtocol", "a blind case gives its final score alone")
        return session, test

    def _progress(self, key: Key, test: Served) -> Progress:
        """What is stored, or else the start of a test."""
        progress, fingerprint = self._ledger.progress(key), content_of(test.case).hash
        if progress is None:
            size = self._session(key[0], or_ended=True).hints.get("round_size", test.round_size)
            return Progress(fingerprint, len(test.case), size)
        if progress.fingerprint != fingerprint:
            raise InputError(
                f"the test {key[1]} has changed since the session {key[0]} began it: restore it, "
                "or start a new session"
            )
        return progress

    @contextlib.contextmanager
    def _running(self, key: Key, test: Served, *, synced: bool = True) -> Iterator[Progress]:
        """A transaction on a test that is not over. Changes to its progress are kept."""
        with self._ledger.transaction(synced=synced):
            self._session(key[0])
            progress = self._progress(key, test)
            if progress.completed:
                raise ProtocolError("TestCompleted", f"the test {key[1]} was completed")
            yield progress
            self._ledger.save_progress(key, progress)

    def _serve(self, key: Key, test: Served, round_id: int | None) -> slice:
        number, most = checked_round(round_id), self._rules.attempts
        # If a power cut undoes this, the round is just fetched again.
        with self._running(key, test, synced=False) as progress:
            if progress.served < 0 and most is not None and self._ledger.attempts(key) >= most:
                raise ProtocolError(
                    "NoAttemptsLeft",
                    f"{key[1]} may be taken by {counted(most, 'session')}, and has been",
                )
            if number is None:
                progress.take_at_once(allowed=self._rules.whole_set)
            progress.serve(number or 0)
            return progress.rows(number or 0)

    def _post(self, key: Key, round_id: int | None, posted: Mapping[str, Any]) -> None:
        number = checked_round(round_id)
        session, test = self._test(key)
        with self._running(key, test) as progress:
            number = progress.round_posted(number)
        posts = []
        for kind, content in posted.items():
            place = progress.place_of(kind, number, session.protocol)
            with blaming_client("MalformedResults"):
                answers = test.parse(kind, content, progress.rows(place), place)
            posts.append(Post.of(test, kind, place, answers))
        with self._running(key, test) as progress:
            for post in posts:
                post.record(self._ledger, session, key, test, progress)

    def _finished(self, key: Key) -> Progress:
        self._owner(key, or_ended=True)
        progress = self._ledger.progress(key)
        if progress is None or not progress.completed:
            raise ProtocolError("TestInProcess", f"{key[1]} is scored once it has been completed")
        if lack := progress.unfinished():
            raise ProtocolError("TestAbandoned", f"{key[1]} was completed early, when {lack}")
        return progress

    def _evaluate(self, key: Key) -> tuple[Served, Evaluation]:
        session, test = self._test(key, or_ended=True)
        with self._ledger.transaction():
            progress, posts = self._progress(key, test), self._ledger.posts(key)
        return test, evaluation_of(test, session, progress, posts)

    def _scores(self, key: Key) -> dict[str, Any]:
        """Score and store a finished test, unless that is done."""
        if (scores := self._kept_scores(key)) is not None:
            return scores
        with self._scoring:  # One at a time bounds the memory.
            if (scores := self._kept_scores(key)) is None:
                test, evaluation = self._evaluate(key)
                scores = scores_of(test, evaluation)
                if self._store is not None:
                    self._store.add(evaluation)
                with self._ledger.transaction():
                    self._ledger.save_scores(key, scores)
        return scores

    def _kept_scores(self, key: Key) -> dict[str, Any] | None:
        with self._ledger.transaction():
            self._finished(key)
            return self._ledger.scores(key)

    def _baseline(self, key: Key, baseline_id: str) -> dict[str, Any]:
        other = baseline_id, key[1]
        try:
            scores = self._scores(other)
        except ProtocolError as error:
            raise ProtocolError(error.reason, f"the baseline cannot be used: {error.msg}") from None
        with self._ledger.transaction():
            is_same = self._finished(key).fingerprint == self._finished(other).fingerprint
        if not is_same or "m_acc/pre_top1" not in scores:
            raise ProtocolError(
                "BadParameter", "a baseline needs a classification of the same test"
            )
        return scores

    def _keep_logs(self, session: Session, content: bytes) -> None:
        path = self._folder / "logs" / f"{session.id}.log"
        if not session.ended:
            make_folder(path.parent)
            write_synced(path, content)
            sync_folder(path.parent)
        elif not path.is_file() or path.read_bytes() != content:
            raise ProtocolError("SessionEnded", "the session was terminated, and takes no new logs")


def scratch_for(owner: object) -> Path:
    """A temporary folder that lasts as long as its owner."""
    folder = tempfile.mkdtemp(prefix="truthset-")
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _checked_place(protocol: object, domain: object) -> tuple[str, str]:
    protocol = checked_text("protocol", protocol)
    return protocol, "" if protocol == BLIND else checked_text("domain", domain)
