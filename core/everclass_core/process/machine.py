"""What this process may use of its machine, and giving back what it no longer needs."""

import ctypes
import functools
import gc
import math
import os
import platform
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_CPU_LIMIT = Path("/sys/fs/cgroup/cpu.max")

# Requests come first, then quick versions, then phases. Against a request, each gets about a
# quarter and a tenth of a core: never nothing, so that constant traffic cannot stop learning.
WORKER_NICENESS, PHASE_NICENESS = 5, 10


def usable_cores(limit_file: Path = _CPU_LIMIT) -> int:
    """A container sees all of its host's cores, and is throttled if it starts a thread on each."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no file, or "max"
        quota, period = map(int, limit_file.read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


@functools.cache
def processor() -> tuple[str, str]:
    """The processor's name, and its instruction sets as far as the system lists them."""
    try:
        text = Path("/proc/cpuinfo").read_text()
    except OSError:
        text = ""
    fields = dict(re.findall(r"^(model name|flags|Features)\s*: (.*)$", text, re.MULTILINE))
    name = fields.get("model name") or platform.processor() or platform.machine()
    return name, fields.get("flags") or fields.get("Features", "")


def give_way(niceness: int) -> None:
    """Lowers the priority of this thread, and of the threads and processes that it starts."""
    os.nice(max(0, niceness - os.nice(0)))


def make_session_give_way(leader: int, niceness: int) -> None:
    """Linux first shares the processor equally among sessions, however nice their processes are.

    BentoML gives each service process a session of its own, so niceness alone would do nothing.
    """
    for _ in range(5):
        try:
            Path(f"/proc/{leader}/autogroup").write_text(str(niceness))
        except BlockingIOError:  # Linux allows ten such changes a second
            time.sleep(0.1)
            continue
        except OSError:  # another system, or one that does not group by session
            pass
        return


def gpu_present() -> bool:
    """Asks the driver, since ONNX Runtime lists CUDA as available on machines without it."""
    return gpu_memory() > 0


@functools.cache
def gpu_memory() -> int:
    """The bytes of the first GPU, or 0 without one. Asking takes none of them."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    device, size = ctypes.c_int(), ctypes.c_size_t()
    failed = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceTotalMem_v2(ctypes.byref(size), device)
    )
    return 0 if failed else size.value


def return_freed_memory() -> None:
    """glibc keeps what was freed between blocks still in use, such as a former model's weights."""
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def quick_imports() -> Iterator[None]:
    """Keeps the garbage collector off large libraries, which it would search again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
