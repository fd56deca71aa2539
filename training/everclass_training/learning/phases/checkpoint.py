"""A phase's state at the end of an epoch, in one safetensors file."""

import logging
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

log = logging.getLogger(__name__)


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """A copy of the module's state that safetensors accepts."""
    return {name: value.cpu().contiguous().clone() for name, value in module.state_dict().items()}


def write_tensors(path: Path, tensors: dict[str, Tensor], notes: dict[str, str]) -> None:
    """Readers see the old file or the new one, never part of one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    save_file(tensors, partial, notes)
    with suppress(FileNotFoundError):  # an erasure took it
        partial.replace(path)


def _checksum(tensors: dict[str, Tensor]) -> int:
    total = 0
    for name, value in sorted(tensors.items()):
        total = zlib.crc32(f"{name}{value.dtype}{value.shape}".encode(), total)
        total = zlib.crc32(value.reshape(-1).view(torch.uint8).numpy().data, total)
    return total


class Checkpoint:
    """A phase's saved state. `path` must belong to one start, set of images and recipe."""

    def __init__(
        self, path: Path, min_interval: float = 10.0, on_save: Callable[[], None] | None = None
    ) -> None:
        self._path = path
        self._min_interval = min_interval
        self._on_save = on_save
        self._saved_at = time.monotonic()

    def save(
        self,
        epochs_done: int,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        scores: Sequence[float] = (),
    ) -> None:
        if time.monotonic() - self._saved_at < self._min_interval:
            return
        tensors = {f"network.{name}": value for name, value in tensors_of(network).items()}
        for position, moments in optimizer.state_dict()["state"].items():
            for name, value in moments.items():
                tensors[f"optimizer.{position}.{name}"] = value.cpu().contiguous()
        tensors["epochs_done"] = torch.tensor(epochs_done)
        if scores:
            tensors["scores"] = torch.tensor(scores, dtype=torch.float64)
        write_tensors(self._path, tensors | {"checksum": torch.tensor(_checksum(tensors))}, {})
        self._saved_at = time.monotonic()
        if self._on_save:
            self._on_save()

    def restore(
        self,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        scores: list[float] | None = None,
    ) -> int:
        """Returns how many epochs are done, none without an intact file, and fills `scores`."""
        try:
            tensors = load_file(self._path)
        except (OSError, SafetensorError):
            return 0
        stated = tensors.pop("checksum", torch.empty(0))
        if stated.reshape(-1).tolist() != [_checksum(tensors)]:
            log.warning("The checkpoint is damaged; starting from the first epoch")
            return 0
        network.load_state_dict({name: tensors[f"network.{name}"] for name in network.state_dict()})
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            if key.startswith("optimizer."):
                _, position, name = key.split(".")
                moments.setdefault(int(position), {})[name] = value
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        if scores is not None and "scores" in tensors:
            scores[:] = tensors["scores"].tolist()
        log.info("Resuming after epoch %d", epochs_done := int(tensors["epochs_done"]))
        return epochs_done
