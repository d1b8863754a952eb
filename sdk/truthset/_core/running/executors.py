"""Chooses between this machine and a Ray cluster."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Literal

from truthset._io.extras import optional_module
from truthset_schemas.errors import ParameterError
from truthset_schemas.settings import Setting, one_of, validate_settings

if TYPE_CHECKING:
    from truthset._core.running.on_ray.cluster import Cluster

Executor = Literal["local", "ray"]


def _whole_above_one(gpus: float) -> float:
    if gpus > 1 and not gpus.is_integer():
        raise ValueError("Ray shares only a single GPU")
    return gpus


_GPUS = Setting(
    float, "a share from 0 to 1, or a whole number", then=_whole_above_one, ge=0, bools=True
)


@validate_settings(executor=one_of("local", "ray"), gpus_per_worker=_GPUS)
def cluster_for(
    stack: contextlib.ExitStack,
    executor: Executor = "local",
    workers: int | None = None,
    gpus_per_worker: float = 0,
) -> Cluster | None:
    """Return a cluster that lasts until `stack` closes, or None for the local executor."""
    if executor == "local":
        if gpus_per_worker:
            raise ParameterError("gpus_per_worker", "is for executor='ray'")
        return None
    optional_module("ray", "ray")
    from truthset._core.running.on_ray.cluster import Cluster

    return Cluster(stack, workers, gpus_per_worker)
