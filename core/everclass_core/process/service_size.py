"""How many processes a service has, unless it is told."""

import math
import os
from contextlib import suppress
from pathlib import Path

from everclass_core.process.machine import gpu_memory, usable_cores

_CORES_OF_A_PROCESS = 8  # one event loop keeps about so many busy with a small model
_CORES_BESIDE_A_GPU = 3  # they only decode, which is quicker
_BYTES_OF_A_PROCESS = 2 * 2**30  # its model, its bodies and their decoding
_GPU_BYTES_OF_A_PROCESS = 2 * 2**30  # CUDA's context, the weights and one batch
_SERVICE_S_SHARE_OF_A_GPU = 0.5  # a phase may need the rest
_MAX_PROCESSES, _MAX_BESIDE_A_GPU = 4, 8
_MEMORY_LIMITS = [
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
]


def processes_needed(device: str = "auto") -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if os.name == "posix" else 0
    for file in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # no file, or "max"
            memory = min(memory, int(file.read_text()))
    cores = usable_cores()
    if device != "cpu" and (card := gpu_memory()):
        fit = int(card * _SERVICE_S_SHARE_OF_A_GPU / _GPU_BYTES_OF_A_PROCESS)
        wanted = min(math.ceil(cores / _CORES_BESIDE_A_GPU), fit, _MAX_BESIDE_A_GPU)
    else:
        wanted = min(math.ceil(cores / _CORES_OF_A_PROCESS), _MAX_PROCESSES)
    return max(1, min(wanted, memory // _BYTES_OF_A_PROCESS))
