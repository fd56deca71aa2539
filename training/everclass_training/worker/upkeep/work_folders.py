"""The classifiers' folders on a worker's disk: they share one limit, and go when deleted."""

import time
from contextlib import suppress
from pathlib import Path

from everclass_core.cache.arrays import trim
from everclass_core.cache.work_files import cache_root, remove_work_files
from everclass_core.classifiers.registry import Classifiers
from everclass_core.index.transactions.index import Index
from everclass_core.records.classifiers import Classifier
from everclass_core.settings import GIB, Settings

_OWNER = "owner"
_WATCHED_SECONDS = 60  # a job may write for a moment after its classifier was deleted


class WorkFolders:
    """A folder names its owner, so that a worker that was away finds those of deleted classifiers,
    and leaves alone those of another deployment on the same machine."""

    def __init__(self, settings: Settings, classifiers: Classifiers, home: Index) -> None:
        self._settings = settings
        self._classifiers = classifiers
        self._home = home
        self._orphaned_at: dict[Path, float] = {}

    def claim(self, settings: Settings, classifier: Classifier) -> None:
        """Call it before working on a classifier. It clears what one of the same name left."""
        path = cache_root(settings).with_name(_OWNER)
        if (former := _owner(path)[1]) and former != classifier.id:
            remove_work_files(settings)
        self._orphaned_at.pop(path, None)
        with suppress(OSError):  # a full disk
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{self._home.identity.get()} {classifier.id}")

    def remove_deleted(self) -> None:
        owners = {path: _owner(path) for path in self._settings.work_dir.glob(f"*/{_OWNER}")}
        if not owners:
            return
        listed, ours = self._classifiers.all(), self._home.identity.get()
        for path, (home, _) in owners.items():
            if home != ours or (name := path.parent.name) in listed:
                continue
            remove_work_files(self._settings.model_copy(update={"namespace": name}))
            since = self._orphaned_at.setdefault(path, time.monotonic())
            if time.monotonic() - since > _WATCHED_SECONDS:
                self._orphaned_at.pop(path, None)
                path.unlink(missing_ok=True)
                with suppress(OSError):
                    path.parent.rmdir()

    def trim(self, all_settings: list[Settings]) -> None:
        roots = [root for root in map(cache_root, all_settings) if root.is_dir()]
        trim(*roots, max_bytes=round(self._settings.cache_gb * GIB))


def _owner(path: Path) -> tuple[str, str]:
    """The identities of the deployment and of the classifier."""
    with suppress(OSError, ValueError):
        home, classifier = path.read_text().split()
        return home, classifier
    return "", ""
