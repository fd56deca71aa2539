"""What workers keep of images on their own disks, and how an erased image leaves it."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from everclass_core.cache import arrays
from everclass_core.settings import Settings


def cache_root(settings: Settings) -> Path:
    return settings.work_dir / settings.namespace / "cache"


def checkpoint_folder(settings: Settings) -> Path:
    return settings.work_dir / settings.namespace / "checkpoints"


def remove_work_files(settings: Settings) -> None:
    for folder in cache_root(settings), checkpoint_folder(settings):
        shutil.rmtree(folder, ignore_errors=True)


def note_images(checkpoint: Path, digests: Iterable[str]) -> None:
    """Call before a phase begins: its checkpoint goes when one of these images is erased."""
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    checkpoint.with_suffix(".images").write_text("\n".join(digests))


def forget_images(settings: Settings, digests: set[str]) -> None:
    if not digests:
        return
    arrays.forget(cache_root(settings), digests)
    for path in checkpoint_folder(settings).glob("*"):
        if path.suffix != ".images" and not _is_free_of(path, digests):
            path.unlink(missing_ok=True)


def _is_free_of(checkpoint: Path, digests: set[str]) -> bool:
    with suppress(OSError, ValueError):
        return digests.isdisjoint(checkpoint.with_suffix(".images").read_text().split())
    return False
