"""The most memory that a stretch of work holds."""

import threading
from typing import Self

import psutil
import torch

_MB = 10**6
_SAMPLE_SECONDS = 0.05


class PeakMemory:
    """The system's own peak is for the process's whole life, so this one is sampled."""

    def __init__(self, device: torch.device) -> None:
        self.mb = 0
        self.gpu_mb: int | None = None
        self._on_gpu = device.type == "cuda"
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)

    def __enter__(self) -> Self:
        if self._on_gpu:
            torch.cuda.reset_peak_memory_stats()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        if self._on_gpu:
            self.gpu_mb = torch.cuda.max_memory_allocated() // _MB

    def _sample(self) -> None:
        process = psutil.Process()
        while True:
            self.mb = max(self.mb, process.memory_info().rss // _MB)
            if self._done.wait(_SAMPLE_SECONDS):
                return
