"""The catalog's images as a tar of `train/` and `test/`, with a folder for each class."""

import json
import re
import tarfile
import time
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from everclass_core.api.answers import MISSING_LIST
from everclass_core.blobs.files import Blobs
from everclass_core.imaging.decoding import SUFFIXES, suffix_of
from everclass_core.imaging.folders import is_clutter
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.transactions.schema import State
from everclass_core.labels import label_identity
from everclass_serving.uploads.sources.names import is_reserved

_MAX_NAME_BYTES = 200
# What Windows forbids too, since the folder may be copied there.
_UNSAFE = re.compile(
    r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I
)


class ArchivedImage(NamedTuple):
    split: str
    label: str
    name: str
    digest: str


def list_images(state: State) -> list[ArchivedImage]:
    catalog = Catalog(state)
    return sorted(
        ArchivedImage(
            "test" if catalog.is_test_image(image) else "train",
            state.classes[class_id].label,
            image.name,
            digest,
        )
        for digest, image in state.images.scan()
        if (class_id := catalog.class_in_use(image))
    )


def archive(images: list[ArchivedImage], blobs: Blobs) -> Iterator[bytes]:
    """Streams the tar. If a label cannot name a folder, a list of files and labels comes too."""
    taken: set[str] = set()
    folders = {
        label: _unique(_safe(label), "", taken) for label in sorted({i.label for i in images})
    }
    rows, missing = [], []
    for image in images:
        if (data := blobs.find(image.digest)) is None:
            missing.append(f"{image.digest} {image.name}\n")
            continue
        stem, suffix = _stem_and_suffix(image.name, data)
        path = _unique(f"{image.split}/{folders[image.label]}/{_safe(stem)}", suffix, taken)
        rows.append({"file": path, "label": image.label, "split": image.split})
        yield _member(path, data)
    if not _folders_tell_the_labels(folders):
        yield _member("labels.jsonl", "".join(json.dumps(row) + "\n" for row in rows).encode())
    if missing:
        yield _member(MISSING_LIST, "".join(missing).encode())
    yield bytes(2 * tarfile.BLOCKSIZE)


def _folders_tell_the_labels(folders: dict[str, str]) -> bool:
    """Whether no folder had to be renamed, or has a name that uploads give another meaning."""
    return all(label == folder and not is_reserved(label) for label, folder in folders.items())


def _stem_and_suffix(name: str, data: bytes) -> tuple[str, str]:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.suffix.lower() in SUFFIXES:
        return path.stem, path.suffix
    return path.name, suffix_of(data)


def _safe(name: str) -> str:
    safe = _UNSAFE.sub("_", name.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore"))
    return f"_{safe}" if not safe or is_clutter(safe) else safe


def _unique(stem: str, suffix: str, taken: set[str]) -> str:
    """Makes a name that is not taken, also where the file system ignores case."""
    name = stem + suffix
    while label_identity(name) in taken:
        stem += f"-{len(taken)}"
        name = stem + suffix
    taken.add(label_identity(name))
    return name


def _member(path: str, data: bytes) -> bytes:
    member = tarfile.TarInfo(path)
    member.size, member.mtime = len(data), int(time.time())
    return member.tobuf(tarfile.PAX_FORMAT) + data + bytes(-len(data) % tarfile.BLOCKSIZE)
