"""`everclass` with an engine that only sleeps, as a host does while its GPU works.

The feeding part has Python import this first, in the service and in each process that it starts.
"""

import time

import numpy as np

from everclass_core.cache.arrays import Array
from everclass_core.inference import engine

BATCH_SECONDS = 0.003
WIDTH = 384  # as `default`'s embedding


class _Sleeping(engine.Graph):
    provider = engine.CUDA

    def __call__(self, batch: Array, *, wide: bool = False) -> Array:
        time.sleep(BATCH_SECONDS)
        return batch.reshape(len(batch), -1)[:, :WIDTH].astype(np.float32) + 1

    def feed(self, following: engine.Graph, batch: Array, *, wide: bool = False) -> Array:
        return self(batch)


def install() -> None:
    engine.Engine.load = lambda self, onnx: _Sleeping(engine.CUDA_BATCH_SIZES)  # type: ignore[method-assign]
