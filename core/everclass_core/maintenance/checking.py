"""`everclass check`: read every needed blob and, if asked, repair what is bad."""

import time
from collections.abc import Callable

from everclass_core.blobs.files import Blobs
from everclass_core.blobs.store import Store
from everclass_core.errors import Invalid
from everclass_core.index.stores.damage_reports import DamageReports
from everclass_core.index.transactions.index import Index
from everclass_core.maintenance.damage import Damage, describe, drop_image, find_damage
from everclass_core.maintenance.restore import copy_back
from everclass_core.records.record import Record

Show = Callable[[str, float], None]

_ACTOR = "check"


class Findings(Record):
    blobs: int
    repairs: list[str]
    damaged: list[Damage]  # after any repairs
    namespaces: dict[str, "Findings"]  # the others that were checked with it


def check_blobs(
    index: Index, blobs: Store, show: Show, *, repair: bool = False, source: str | None = None
) -> Findings:
    """Reads every needed blob. `source` is a backup from which to copy bad ones first."""

    def on_progress(done: int, total: int) -> None:
        show("checking", done / total)

    if not len(index.batches):
        raise Invalid(
            "nothing_here",
            "The index has no batches: check --data or the namespace. If Redis has lost its "
            "files, run `everclass restore`.",
        )
    copied = describe(index, copy_back(blobs, source, on_progress)) if source else []
    blobs.verify()
    repairs = [f"{each.what} is copied back from the backup." for each in copied]
    count, bad = find_damage(index, blobs, on_progress)
    if repair and bad:
        repairs += _repair(index, blobs, bad, show)
    still_bad = {digest for digest in bad if blobs.find(digest) is None}
    return Findings(blobs=count, repairs=repairs, damaged=describe(index, still_bad), namespaces={})


def _repair(index: Index, blobs: Blobs, bad: set[str], show: Show) -> list[str]:
    """Returns what was done."""
    before, retired, done = describe(index, bad), set(index.retired.all()), []
    for each in before:
        if each.kind == "image" and drop_image(index, each.blob, _ACTOR):
            done.append(f"{each.what} is lost, and is left out: upload it again.")
    parts, reports = (
        {each.blob: each for each in before if each.kind != "image"},
        DamageReports(index),
    )
    reports.add(parts)
    while (waiting := reports.all() & parts.keys()) and index.heartbeats.living_workers():
        show("waiting for a worker", 1 - len(waiting) / len(parts))
        time.sleep(0.2)
    if waiting:
        done.append("No worker is running: start one, or `everclass up`, and it does the rest.")
    needed = {each.blob for each in describe(index, set(parts))}
    for blob, each in parts.items():
        if blobs.find(blob) is not None:
            done.append(f"{each.what} is made again.")
        elif blob not in needed:
            done.append(f"{each.what} is replaced or given up.")
    if lost := sorted(set(index.retired.all()) - retired):
        done.append(f"Retired versions {', '.join(map(str, lost))}.")
    return done
