"""The two harnesses, whose methods have sail-on-client's names."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from truthset._core.results.evaluation import Evaluation
from truthset._core.running.inference import infer
from truthset._core.running.plan import Inputs
from truthset._core.store.store import Store
from truthset._io.files import StrPath, as_path, read_string
from truthset._io.paths import local_path
from truthset.harness._blind import BLIND, BlindCase, embed_file, map_locators, restore_sample
from truthset.harness._catalog import Sources
from truthset.harness._database import Key
from truthset.harness._engine import Engine, temporary_folder
from truthset.harness._protocol import (
    ProtocolError,
    RoundError,
    as_lines,
    as_protocol_error,
    parse_round,
    parse_text,
    parse_text_list,
    parse_threshold,
)
from truthset.harness._rules import Rules
from truthset_schemas.errors import InputError, UsageError, shown
from truthset_schemas.models import Model
from truthset_schemas.sample import Inference

if TYPE_CHECKING:
    from truthset.harness._client import Client


class TestAndEvaluationHarness:
    """Serves tests to an agent in rounds, takes its results, and scores them.

    Use a `LocalHarness` or a `ParHarness`. A refused request raises `ProtocolError` and changes
    nothing. Repeating a request is safe.
    """

    __test__ = False
    _service: Engine | Client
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
        ids = self._service.test_ids(*_protocol_and_domain(protocol, domain))
        return self._save(f"{protocol}.{domain}.{detector_seed}", as_lines(ids))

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
            *_protocol_and_domain(protocol, domain),
            parse_text("novelty_detector_version", novelty_detector_version),
            parse_text_list("hints", hints),
            parse_threshold(detection_threshold),
        )

    def resume_session(self, session_id: str) -> list[str]:
        """Return the session's completed tests. The others go on, or repeat from round 0."""
        return self._service.finished_tests(parse_text("session_id", session_id))

    def get_test_metadata(self, session_id: str, test_id: str) -> dict[str, Any]:
        """Return what the agent may know of a test, such as `round_size` and `known_classes`."""
        return self._service.metadata(_key(session_id, test_id))

    def dataset_request(self, test_id: str, round_id: int | None, session_id: str) -> str:
        """Return the path of a file that has a round's ids, one on each line.

        Any `round_columns` of the domain's `gt_config` follow each id. Rounds count from 0, and
        None is the whole test. Past the last one, it raises `RoundError`.
        """
        ids = self._service.dataset(_key(session_id, test_id), parse_round(round_id))
        return self._save(f"{session_id}.{test_id}.{round_id or 0}", as_lines(ids))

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
        self._service.post_files(_key(session_id, test_id), parse_round(round_id), texts)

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
        text = self._service.feedback(_key(session_id, test_id), kind, ids)
        return self._save(f"{session_id}.{test_id}.{round_id or 0}_{kind}", text)

    def evaluate_round_wise(
        self, test_id: str, round_id: int | None, session_id: str
    ) -> dict[str, Any]:
        """Return `m_acc_round_<round_id>`, the top-1 and top-3 accuracy within a posted round."""
        return self._service.round_scores(_key(session_id, test_id), parse_round(round_id) or 0)

    def complete_test(self, session_id: str, test_id: str) -> None:
        """End a test, and have it scored and stored. One that lacks a round is not scored."""
        self._service.complete(_key(session_id, test_id))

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
        return self._service.scores(_key(session_id, test_id), baseline_session_id)

    def terminate_session(self, session_id: str, logs: str | None = None) -> None:
        """End a session, and leave the text of its logs with the operator. Its scores remain."""
        if not isinstance(logs, str | None):
            raise ProtocolError("BadParameter", f"logs cannot be {shown(logs)}: it takes text")
        self._service.terminate(parse_text("session_id", session_id), logs)

    def samples_request(self, test_id: str, round_id: int | None, session_id: str) -> list[Any]:
        """Like `dataset_request`, for the `TestSample`s of a blind case."""
        described = self._service.samples(_key(session_id, test_id), parse_round(round_id))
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
        self._service.post_inferences(_key(session_id, test_id), parse_round(round_id), posted)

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
            inputs = Inputs(ids, samples, ids)
            inferences = infer(model, inputs, None, reset=False, progress=False).inferences[:]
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


def _key(session_id: object, test_id: object) -> Key:
    return parse_text("session_id", session_id), parse_text("test_id", test_id)


def _protocol_and_domain(protocol: object, domain: object) -> tuple[str, str]:
    return parse_text("protocol", protocol), parse_text("domain", domain, blank=True)


class LocalHarness(TestAndEvaluationHarness):
    """Runs the server's engine in this process, where a dishonest agent could read the answers.

    Parameters
    ----------
    data_dir
        Holds `<protocol>/<domain>/<test>_single_df.csv`, and each test's metadata.
    gt_dir
        The folder of the ground truth. By default, the files in `data_dir` are that too.
    gt_config
        JSON that maps names to columns. By default, `<domain>.json` beside the tests.
    result_dir
        The store that keeps sessions and evaluations. With none, they stay in memory.
    cases
        Further test cases, to serve blind.
    """

    def __init__(
        self,
        data_dir: StrPath | None = None,
        gt_dir: StrPath | None = None,
        gt_config: StrPath | None = None,
        result_dir: StrPath | Store | None = None,
        *,
        rules: Rules | None = None,
        cases: Sequence[BlindCase] = (),
    ) -> None:
        if not isinstance(rules, Rules | None):
            raise UsageError(f"rules cannot be {shown(rules)}: it takes Rules")
        data, truth, config = (
            as_path(path).absolute() if path else None for path in (data_dir, gt_dir, gt_config)
        )
        if config is not None and config.is_dir():
            raise InputError(
                f"gt_config {config} is a folder: LocalHarness takes data_dir, gt_dir, gt_config "
                "and result_dir in that order, which is not sail-on-client's, or by name"
            )
        sources, store = Sources(data, truth, config, cases), None
        if result_dir is not None and result_dir != "":
            store = result_dir if isinstance(result_dir, Store) else Store(result_dir)
        self._service = self._engine = Engine(sources, rules or Rules(), store)
        self._folder = temporary_folder(self)

    def evaluation(self, test_id: str, session_id: str) -> Evaluation:
        """Return a completed test as an `Evaluation`, with its ground truth, to slice and query."""
        return self._engine.evaluation((session_id, test_id))


class ParHarness(TestAndEvaluationHarness):
    """A client of `truthset harness serve`. It tries again when a reply is lost.

    Parameters
    ----------
    save_directory
        Where the files that it is sent go.
    token
        The server's access token, which can also be the password in `url`.
    """

    def __init__(self, url: str, save_directory: StrPath, *, token: str | None = None) -> None:
        from truthset.harness._client import Client  # urllib3 is slow to import.

        self._service = Client(url, token)
        self._folder = local_path(as_path(save_directory)).absolute()
