"""The requests of the protocol, with text in place of files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol


class Service(Protocol):
    """What the engine does, and its REST client with it. A round of None is the whole test."""

    def test_ids(self, protocol: str, domain: str) -> list[str]: ...

    def open_session(
        self,
        test_ids: Sequence[str],
        protocol: str,
        domain: str,
        agent: str,
        hints: Sequence[str],
        threshold: float,
    ) -> str: ...

    def finished_tests(self, session_id: str) -> list[str]: ...

    def metadata(self, session_id: str, test_id: str) -> dict[str, Any]: ...

    def dataset(self, session_id: str, test_id: str, round_id: int | None) -> list[str]: ...

    def samples(self, session_id: str, test_id: str, round_id: int | None) -> list[Any]: ...

    def post_files(
        self, session_id: str, test_id: str, round_id: int | None, texts: Mapping[str, str]
    ) -> None: ...

    def post_inferences(
        self, session_id: str, test_id: str, round_id: int | None, inferences: list[Any]
    ) -> None: ...

    def feedback(self, session_id: str, test_id: str, kind: str, ids: Sequence[str]) -> str: ...

    def round_scores(
        self, session_id: str, test_id: str, round_id: int | None
    ) -> dict[str, Any]: ...

    def complete(self, session_id: str, test_id: str) -> None: ...

    def scores(self, session_id: str, test_id: str, baseline_id: str | None) -> dict[str, Any]: ...

    def terminate(self, session_id: str, logs: str | None) -> None: ...
