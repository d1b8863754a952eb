"""The harness that needs no server."""

from __future__ import annotations

from collections.abc import Sequence

from truthset._core.results.evaluation import Evaluation
from truthset._core.store.store import Store
from truthset._io.files import StrPath, as_path
from truthset.harness._blind import BlindCase
from truthset.harness._catalog import Sources
from truthset.harness._engine import Engine, temporary_folder
from truthset.harness._interface import TestAndEvaluationHarness
from truthset.harness._rules import Rules
from truthset_schemas.errors import InputError, UsageError, shown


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
        self._engine = Engine(sources, rules or Rules(), store)
        self._service = self._engine
        self._folder = temporary_folder(self)

    def evaluation(self, test_id: str, session_id: str) -> Evaluation:
        """Return a completed test as an `Evaluation`, with its ground truth, to slice and query."""
        return self._engine.evaluation(session_id, test_id)
