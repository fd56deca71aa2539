"""What service processes count. BentoML gives them a folder through which they add it up."""

import math
import os
from pathlib import Path
from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, multiprocess, values

_FILE_BYTES = 2**20  # room for 5,000 series


def _claim_shared_files() -> str | None:
    """Fills this process's files with zeros, and returns their folder if metrics are shared.

    The library maps sparse files, in which a new series on a full disk would be a bus error.
    """
    if (folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR")) is None:
        return None
    paths = [
        Path(folder, f"{k}_{os.getpid()}.db") for k in ("counter", "histogram", "gauge_liveall")
    ]
    try:
        for path in paths:
            with path.open("ab") as file:
                file.write(bytes(max(0, _FILE_BYTES - file.tell())))
    except OSError:  # full already, so this process counts in its own memory
        for path in paths:
            path.unlink(missing_ok=True)
        values.ValueClass = values.MutexValue
        return None
    return folder


_SHARED_FOLDER = _claim_shared_files()
_OWN = CollectorRegistry()
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)

_requests = Counter("everclass_requests", "Answers.", ["route", "status"], registry=_OWN)
_seconds = Histogram(
    "everclass_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=_OWN
)
_predictions = Counter("everclass_predictions", "Images classified.", ["unknown"], registry=_OWN)
_accepted = Counter("everclass_accepted_predictions", "Those accepted.", registry=_OWN)
_offers = Counter("everclass_review_offers", "Images offered for review.", ["fate"], registry=_OWN)
_swaps = Counter("everclass_swaps", "Versions that a process began to serve.", registry=_OWN)
_serving = Gauge(
    "everclass_serving_version",
    "The version that a process serves.",
    ["provider"],
    multiprocess_mode="liveall",
    registry=_OWN,
)
_dtype = Gauge(
    "everclass_serving_precision",
    "1 for the precision in which a process serves, and 0 for those that it has left.",
    ["precision"],
    multiprocess_mode="liveall",
    registry=_OWN,
)
_last_label: dict[Gauge, str] = {}


def note_request(route: str, status: int, seconds: float) -> None:
    _requests.labels(route, status).inc()
    _seconds.labels(route).observe(seconds)


def note_predictions(count: int, unknown: int, accepted: int) -> None:
    _accepted.inc(accepted)
    _predictions.labels("true").inc(unknown)
    _predictions.labels("false").inc(count - unknown)


def note_offers(fate: Literal["kept", "passed", "dropped"], count: int = 1) -> None:
    _offers.labels(fate).inc(count)


def note_serving(version: int, provider: str) -> None:
    _move(_serving, provider, version, left_behind=math.nan)
    _swaps.inc()


def note_dtype(dtype: str) -> None:
    _move(_dtype, dtype, 1, left_behind=0)


def _move(gauge: Gauge, label: str, value: float, left_behind: float) -> None:
    """A series that is shared through files cannot be removed."""
    if (former := _last_label.get(gauge, label)) != label:
        gauge.labels(former).set(left_behind)
    gauge.labels(label).set(value)
    _last_label[gauge] = label


def processes_serving(version: int) -> int:
    """How many of this replica's do."""
    samples = (each for family in process_registry().collect() for each in family.samples)
    gauges = (each for each in samples if each.name == "everclass_serving_version")
    return len({each.labels.get("pid") for each in gauges if each.value == version})


def process_registry() -> CollectorRegistry:
    if _SHARED_FOLDER is None:
        return _OWN
    # A killed process cannot withdraw its gauge, and would seem to serve an old version for ever.
    for file in Path(_SHARED_FOLDER).glob("gauge_liveall_*.db"):
        try:
            os.kill(int(file.stem.rpartition("_")[2]), 0)
        except ProcessLookupError:
            file.unlink(missing_ok=True)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return registry
