"""An act of the demo: a class that nobody uploaded turns up in the traffic."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

from everclass.client import Client
from everclass.commands.output import note
from everclass.commands.uploading import send
from everclass.commands.waiting import check_outcome, follow
from everclass.demo_data import DemoClass

_NEW_IMAGES = 30
_TRAFFIC_SHARE, _MAX_TRAFFIC_OF_A_CLASS = 0.2, 8
_WAIT_SECONDS = 120


@dataclass(frozen=True)
class Discovery:
    label: str
    rank: int | None  # of the first group that is mostly of the class
    images: int = 0
    strays: int = 0
    taught: bool = False


def hold_back_traffic(classes: dict[str, DemoClass], new: str) -> list[Path | bytes]:
    """Takes some images out of the other classes' uploads: one that is stored is never kept."""
    return [
        each.train.popitem()[1]
        for label, each in classes.items()
        for _ in range(min(int(_TRAFFIC_SHARE * len(each.train)), _MAX_TRAFFIC_OF_A_CLASS))
        if label != new
    ]


def discover(
    client: Client,
    classes: dict[str, DemoClass],
    new: str,
    traffic: list[Path | bytes],
    teach: bool,
) -> Discovery:
    def read(files: list[Path | bytes]) -> list[bytes]:
        return [each.read_bytes() if isinstance(each, Path) else each for each in files]

    own = read([*classes[new].train.values()][:_NEW_IMAGES])
    known = read(traffic)
    note(f"Classifying {len(known)} images of known classes, and {len(own)} of one that is not.")
    for data in (*known, *own):
        client.classify(data)
    time.sleep(1)  # images are kept a moment after their answers
    ids = {hashlib.sha256(data).hexdigest() for data in own}
    for rank, group in enumerate(client.groups(wait=_WAIT_SECONDS), start=1):
        ticked = [each for each in group.images if each in ids]
        if 2 * len(ticked) <= len(group.images):
            continue
        strays = len(group.images) - len(ticked)
        verdict = "likely a new class" if group.likely_new else "not called new"
        note(
            f"Group {rank} ({verdict}, nearest to {group.nearest_label!r}) has {len(ticked)} "
            f"images of {new!r}, and {strays} of others."
        )
        if teach:
            if classes[new].test:
                send(client, classes[new].test, None, "test")
            check_outcome(follow(client, client.label_images(ticked, new).job))
        note(f"They are taught as {new!r}.\n" if teach else f"Name it at {client.url}/#review\n")
        return Discovery(new, rank, len(ticked), strays, teach)
    note(f"No group is mostly of {new!r}.\n")
    return Discovery(new, None)
