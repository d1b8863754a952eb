"""Where an evaluation's work is done."""

from __future__ import annotations

import contextlib
import math
import numbers
from typing import TYPE_CHECKING, Literal

from truthset._io.extras import optional_module
from truthset_schemas.errors import InputError, checked_count, shown

if TYPE_CHECKING:
    from truthset._core.running.on_ray.cluster import Cluster

Executor = Literal["local", "ray"]


def cluster_for(
    stack: contextlib.ExitStack, executor: Executor, workers: int | None, gpus_per_worker: float
) -> Cluster | None:
    """Check the options. A cluster lasts until `stack` closes, and None is this machine."""
    if executor not in ("local", "ray"):
        raise InputError(
            f"evaluate: executor cannot be {shown(executor)}: it takes 'local' or 'ray'"
        )
    workers = None if workers is None else checked_count("evaluate: workers", workers)
    gpus = float(gpus_per_worker) if isinstance(gpus_per_worker, numbers.Real) else math.nan
    if not (0 <= gpus <= 1 or (gpus > 1 and gpus.is_integer())):
        raise InputError(
            f"evaluate: gpus_per_worker cannot be {shown(gpus_per_worker)}: it takes a share from "
            "0 to 1, or a whole number"
        )
    if executor == "local":
        if gpus:
            raise InputError("evaluate: gpus_per_worker is for executor='ray'")
        return None
    optional_module("ray", "ray")
    from truthset._core.running.on_ray.cluster import Cluster

    return Cluster(stack, workers, gpus)
