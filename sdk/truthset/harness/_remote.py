"""The harness that a server runs."""

from __future__ import annotations

from truthset._io.files import StrPath, as_path
from truthset.harness._interface import TestAndEvaluationHarness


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
        self._folder = as_path(save_directory).absolute()
