"""An upload beside one ten times as large: the time until its 202, and the service's memory."""

import io
import math
import statistics
import tarfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.performance.instance import MB, Instance, peak_mb, resident_mb
from benchmarks.performance.plan import Plan, print_table
from everclass_core.index.transactions.connection import connect

SIZES = (2_000, 20_000)
_CLASSES = 100


def run(plan: Plan) -> None:
    archives = {size: pack(plan, size) for size in SIZES}
    measures = defaultdict(list)
    for turn in range(math.ceil(plan.rounds / 2)):
        for size, archive in archives.items():
            with Instance(plan.scratch / f"{turn}-{size}", "small") as ours:
                ours.worker().suspend()  # learning the batch is not what is timed
                measures[size].append(_upload(ours, archive, size))
                ours.worker().resume()
    rows = [
        [
            f"{size:,}",
            f"{archives[size].stat().st_size / 1e6:.0f}",
            *(f"{statistics.median(each):.1f}" for each in zip(*measures[size], strict=True)),
        ]
        for size in SIZES
    ]
    header = ["photos", "MB", "seconds", "resident MB before", "at the peak", "afterwards"]
    header.append("MB more in Redis")
    print_table("Uploads of a tar, each to a new service; medians", header, rows)


def _upload(ours: Instance, archive: Path, size: int) -> tuple[float, ...]:
    service, redis = ours.service(), connect(ours.settings)
    empty = redis.info("memory")["used_memory"]
    before, began = resident_mb(service), time.monotonic()
    with peak_mb(service, every_seconds=0.01) as peak:  # indexing peaks only for a moment
        batch = ours.client.upload(archive)
    seconds = time.monotonic() - began
    if batch.accepted != size:
        raise SystemExit(f"Only {batch.accepted} of {size} photos were accepted.")
    time.sleep(1)
    indexed = (redis.info("memory")["used_memory"] - empty) / MB
    return seconds, before, peak(), resident_mb(service), indexed


def pack(plan: Plan, size: int, salt: str = "") -> Path:
    """Real photos, repeated. A number after each one's end makes it a new file."""
    photos, path = plan.photos(500), plan.scratch / f"{size}.tar"
    with tarfile.open(path, "w") as tar:
        for number in range(size):
            data = photos[number % len(photos)] + f"{salt}{number}".encode()
            member = tarfile.TarInfo(f"class {number % _CLASSES}/{number}.jpg")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return path
