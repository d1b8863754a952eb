"""The methods that both harnesses have, under sail-on-client's names."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from truthset._core.running.inference import infer
from truthset._core.running.plan import Inputs
from truthset._io.files import StrPath, as_path, read_string
from truthset.harness._attachments import embed_file, map_locators
from truthset.harness._blind import BLIND, restore_sample
from truthset.harness._errors import ProtocolError, RoundError, as_protocol_error
from truthset.harness._parameters import parse_round, parse_text, parse_text_list, parse_threshold
from truthset.harness._service import Service
from truthset_schemas.errors import InputError, UsageError, shown
from truthset_schemas.models import Model
from truthset_schemas.sample import Inference


class TestAndEvaluationHarness:
    """Serves tests to an agent in rounds, takes its results, and scores them.

    Use a `LocalHarness` or a `ParHarness`. A refused request raises `ProtocolError` and changes
    nothing. Repeating a request is safe.
    """

    __test__ = False
    _service: Service
    _folder: Path

    def test_ids_request(
        self,
        protocol: str,
        domain: str,
        detector_seed: object,
        test_assumptions: object = "{}",  # noqa: PT028  Not a pytest test.
    ) -> str:
        """Return the path of a file that has a test's id on each line.

        As in SAIL-ON, the seed only names the file, and the assumptions are not used.
        """
        ids = self._service.test_ids(*_place(protocol, domain))
        return self._save(f"{protocol}.{domain}.{detector_seed}", _as_lines(ids))

    def session_request(
        self,
        test_ids: Iterable[str],
        protocol: str,
        domain: str,
        novelty_detector_version: str,
        hints: Iterable[str] = (),
        detection_threshold: float = 0.5,
    ) -> str:
        """Start a session, and return its id, which is its only credential.

        Parameters
        ----------
        novelty_detector_version
            The agent's name, under which its evaluations are stored.
        hints
            Any that the operator allows. Another is refused.
        detection_threshold
            Feedback starts once a posted detection is above this.
        """
        return self._service.open_session(
            parse_text_list("test_ids", test_ids),
            *_place(protocol, domain),
            parse_text("novelty_detector_version", novelty_detector_version),
            parse_text_list("hints", hints),
            parse_threshold(detection_threshold),
        )

    def resume_session(self, session_id: str) -> list[str]:
        """Return the session's completed tests. The others go on, or repeat from round 0."""
        return self._service.finished_tests(parse_text("session_id", session_id))

    def get_test_metadata(self, session_id: str, test_id: str) -> dict[str, Any]:
        """Return what the agent may know of a test, such as `round_size` and `known_classes`."""
        return self._service.metadata(*_key(session_id, test_id))

    def dataset_request(self, test_id: str, round_id: int | None, session_id: str) -> str:
        """Return the path of a file that has a round's ids, one on each line.

        Rounds count from 0, and None is the whole test. Past the last one, it raises `RoundError`.
        """
        ids = self._service.dataset(*_key(session_id, test_id), parse_round(round_id))
        return self._save(f"{session_id}.{test_id}.{round_id or 0}", _as_lines(ids))

    def post_results(
        self,
        result_files: Mapping[str, StrPath],
        test_id: str,
        round_id: int | None,
        session_id: str,
    ) -> None:
        """Post a round's files, by their type of result. All are kept, or none."""
        if not isinstance(result_files, Mapping):
            raise UsageError(
                f"result_files cannot be {shown(result_files)}: it takes paths by type"
            )
        with as_protocol_error("MalformedResults"):
            texts = {
                parse_text("a type of result", kind): read_string(as_path(path))[0]
                for kind, path in result_files.items()
            }
        self._service.post_files(*_key(session_id, test_id), parse_round(round_id), texts)

    def get_feedback_request(
        self,
        feedback_ids: Iterable[str],
        feedback_type: str,
        test_id: str,
        round_id: int | None,
        session_id: str,
    ) -> str:
        """Return the path of a CSV file of feedback on the round last posted.

        With no ids, it is for as much of the round as the budget allows. As in SAIL-ON, `round_id`
        only names the file.
        """
        kind = parse_text("feedback_type", feedback_type)
        ids = parse_text_list("feedback_ids", feedback_ids)
        text = self._service.feedback(*_key(session_id, test_id), kind, list(filter(None, ids)))
        return self._save(f"{session_id}.{test_id}.{round_id or 0}_{kind}", text)

    def evaluate_round_wise(
        self, test_id: str, round_id: int | None, session_id: str
    ) -> dict[str, Any]:
        """Return `m_acc_round_<round_id>`, the top-1 and top-3 accuracy within a posted round."""
        return self._service.round_scores(*_key(session_id, test_id), parse_round(round_id))

    def complete_test(self, session_id: str, test_id: str) -> None:
        """End a test, and have it scored and stored. One that lacks a round is not scored."""
        self._service.complete(*_key(session_id, test_id))

    def evaluate(
        self,
        test_id: str,
        round_id: int | None,
        session_id: str,
        baseline_session_id: str | None = None,
    ) -> dict[str, Any]:
        """Return a completed test's metrics, or a blind case's `score`. `round_id` is not used.

        A baseline session that has completed the same test adds `m_nrp`.
        """
        if baseline_session_id is not None:
            parse_text("baseline_session_id", baseline_session_id)
        return self._service.scores(*_key(session_id, test_id), baseline_session_id)

    def terminate_session(self, session_id: str, logs: str | None = None) -> None:
        """End a session, and leave the text of its logs with the operator. Its scores remain."""
        if not isinstance(logs, str | None):
            raise ProtocolError("BadParameter", f"logs cannot be {shown(logs)}: it takes text")
        self._service.terminate(parse_text("session_id", session_id), logs)

    def samples_request(self, test_id: str, round_id: int | None, session_id: str) -> list[Any]:
        """Like `dataset_request`, for the `TestSample`s of a blind case."""
        described = self._service.samples(*_key(session_id, test_id), parse_round(round_id))
        return list(map(restore_sample, described))

    def post_inferences(
        self, inferences: Sequence[Inference], test_id: str, round_id: int | None, session_id: str
    ) -> None:
        """Like `post_results`, for a blind case: an inference for each sample, in order.

        A file that an inference names by its `locator`, such as a mask, is sent with it.
        """
        given = list(inferences) if isinstance(inferences, Iterable) else [None]
        if not all(isinstance(item, Inference) for item in given):
            raise UsageError(
                f"inferences cannot be {shown(inferences)}: it takes Inference objects"
            )
        posted = map_locators([item.to_dict() for item in given], embed_file)
        self._service.post_inferences(*_key(session_id, test_id), parse_round(round_id), posted)

    def evaluate_model(self, model: Model, test_id: str) -> float | None:
        """Run a model on a blind case, in a session of its own, and return its score."""
        if not isinstance(model, Model):
            raise UsageError(f"model cannot be {shown(model)}: it takes a Model")
        session, done = self.session_request([test_id], BLIND, "", model.name), 0
        for number in itertools.count():
            try:
                samples = self.samples_request(test_id, number, session)
            except RoundError:
                break
            ids = list(map(str, range(done, done := done + len(samples))))
            inferences = infer(model, Inputs(ids, samples, ids), None, reset=False, progress=False)[
                0
            ]
            self.post_inferences(inferences, test_id, number, session)
        self.complete_test(session, test_id)
        self.terminate_session(session)
        return self.evaluate(test_id, None, session).get("score")

    def _save(self, name: str, text: str) -> str:
        path = self._folder / f"{quote(name, safe=' ', errors='replace')}.csv"
        try:
            if not self._folder.is_dir():
                self._folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror or error}") from None
        return str(path)


def _key(session_id: object, test_id: object) -> tuple[str, str]:
    return parse_text("session_id", session_id), parse_text("test_id", test_id)


def _place(protocol: object, domain: object) -> tuple[str, str]:
    return parse_text("protocol", protocol), parse_text("domain", domain, blank=True)


def _as_lines(ids: Iterable[str]) -> str:
    return "".join(f"{sample_id}\n" for sample_id in ids)
