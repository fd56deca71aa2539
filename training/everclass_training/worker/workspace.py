"""A worker's own disk: caches and checkpoints, all of which can be made again."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from everclass_core.blobs.files import Blobs, digest_of
from everclass_core.cache.revision import DECODING
from everclass_core.cache.work_files import cache_root, checkpoint_folder
from everclass_core.imaging.decoding import Pixels, decode
from everclass_core.inference.engine import Engine
from everclass_core.records.versions import Base
from everclass_core.settings import Device, Settings
from everclass_training.worker.child.messages import PhaseRequest


def engine_of(settings: Settings) -> Engine:
    """The one engine of a worker, so that its classifiers and lanes hold a trunk once."""
    return _engine(settings.device, settings.work_dir)


@functools.lru_cache(maxsize=1)
def _engine(device: Device, _work_dir: Path) -> Engine:
    return Engine(device)


def trunk_cache(settings: Settings, base: Base) -> Path:
    return cache_root(settings) / base.trunk_onnx[:32]


def checkpoint_path(settings: Settings, request: PhaseRequest) -> Path:
    phase = digest_of(f"{DECODING}:{request.model_dump_json()}".encode())
    return checkpoint_folder(settings) / f"{phase}.safetensors"


def pixel_reader(blobs: Blobs, size: int) -> Callable[[Sequence[str]], Pixels]:
    return lambda digests: np.stack([decode(data, size) for data in blobs.get_many(digests)])
