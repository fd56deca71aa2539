"""Files and folders that a killed process leaves behind."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_LOCK = ".in-use"


@contextmanager
def scratch_folder(prefix: str, parent: Path | str | None = None) -> Iterator[str]:
    """A private temporary folder. Making one removes those of its kind whose process has died."""
    for other in Path(parent or tempfile.gettempdir()).glob(f"{prefix}*"):
        with suppress(OSError), (other / _LOCK).open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(other)
    with (
        tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as folder,
        (unnamed := Path(folder, f"{_LOCK}-soon")).open("w") as lock,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        unnamed.rename(Path(folder, _LOCK))  # only now, or another process could take it for dead
        yield folder
