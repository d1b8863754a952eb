"""Decodes the next images while a model works on these."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from truthset._io.images import image_for_model


class Prefetcher:
    """Reads ahead on a single thread, since a dataset may not be thread-safe."""

    def __init__(self) -> None:
        self._pool: ThreadPoolExecutor | None = None
        self._pending: dict[int, tuple[Any, Future[Any]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Prefetcher, ()

    def expect(self, samples: Sequence[Any]) -> None:
        """Start reading these samples' images, and drop any others."""
        pool = self._pool = self._pool or ThreadPoolExecutor(1, "truthset-images")
        earlier, self._pending = self._pending, {}
        for key, sample in {id(sample): sample for sample in samples}.items():
            is_new = key not in earlier
            self._pending[key] = (
                (sample, pool.submit(image_for_model, sample)) if is_new else earlier.pop(key)
            )
        for _, future in earlier.values():
            future.cancel()
        if not samples:
            pool.shutdown()
            self._pool = None

    def image(self, sample: Any) -> Any:
        """A sample's image. If reading it ahead failed, it is read again on the caller's thread."""
        _, future = self._pending.pop(id(sample), (None, None))
        if future is None or future.exception():
            for _, other in self._pending.values():
                other.exception()  # Waits, so that the two threads never read at once.
            return image_for_model(sample)
        return future.result()
