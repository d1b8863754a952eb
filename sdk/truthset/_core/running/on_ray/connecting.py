"""Connects to the user's Ray cluster, or starts an instance on loopback."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Iterator
from typing import Any
from unittest import mock

from truthset._io.extras import optional_module
from truthset_schemas.errors import TruthsetError


class ClusterError(TruthsetError, RuntimeError):
    """Ray cannot be started or reached, or has no room for a worker."""


@contextlib.contextmanager
def connection() -> Iterator[bool]:
    """Connect, and yield whether the cluster is the user's. An existing connection is left open."""
    ray = optional_module("ray", "ray")
    if ray.is_initialized():
        yield True
        return
    address = os.environ.get("RAY_ADDRESS") or "local"
    with contextlib.ExitStack() as stack:
        try:
            if address == "local":
                stack.enter_context(local_instance())
            else:
                stack.callback(ray.shutdown)
                ray.init(address, logging_level=logging.WARNING)
        except Exception as error:
            raise ClusterError(
                f"Ray cannot be started: {error}. Start it yourself, and set RAY_ADDRESS"
                if address == "local"
                else f"Ray cannot be reached at RAY_ADDRESS={address}: {error}"
            ) from error
        yield address != "local"


@contextlib.contextmanager
def local_instance(**options: Any) -> Iterator[Any]:
    """Run Ray on loopback, without contacting any other host. `options` go to `ray.init`.

    If a later version of Ray lacks one of the patched names, this fails before anything starts.
    """
    ray = optional_module("ray", "ray")
    from ray._private import node, ray_constants

    # Otherwise Ray listens on all interfaces, and finds its address by a socket to public DNS.
    # The variable is read on import, so it reaches only the processes that Ray starts.
    one_machine = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        try:
            with (
                mock.patch.dict(os.environ, one_machine),
                # Even with no dashboard and no usage statistics, this server asks cloud metadata
                # services where it is. No setting turns it off, and it does nothing else here.
                mock.patch.object(node.Node, "start_api_server"),
                # Under `uv run`, each worker would install the project's packages again.
                mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
            ):
                ray.init(
                    "local",
                    include_dashboard=False,
                    resources={"TPU": 0},  # Ray would look one up in a metadata service.
                    logging_level=logging.WARNING,
                    **options,
                )
            yield ray
        finally:
            ray.shutdown()
