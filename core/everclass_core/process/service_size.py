"""How many processes a service has, unless it is told."""

import math
import os
from contextlib import suppress
from pathlib import Path

from everclass_core.process.machine import usable_cores

_CORES_OF_A_PROCESS = 8  # one event loop keeps about so many busy with a small model
_BYTES_OF_A_PROCESS = 2 * 2**30  # its model, its bodies and their decoding
_MAX_PROCESSES = 4  # they may all share one GPU's memory
_MEMORY_LIMITS = [
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
]


def processes_needed() -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if os.name == "posix" else 0
    for file in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # no file, or "max"
            memory = min(memory, int(file.read_text()))
    wanted = math.ceil(usable_cores() / _CORES_OF_A_PROCESS)
    return max(1, min(wanted, memory // _BYTES_OF_A_PROCESS, _MAX_PROCESSES))
