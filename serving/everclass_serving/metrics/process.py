"""What service processes count. BentoML gives them a folder through which they add it up."""

import math
import os
from pathlib import Path
from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, multiprocess, values

_FILE_BYTES = 4 * 2**20  # room for 20,000 series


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

_MAX_WITH_TRAFFIC, _MAX_WITH_GAUGES = 250, 2000  # classifiers, since a series is never removed
_ANSWERING = ("/v1/classify", "/infer")  # the ends of routes

OTHERS = "(others)"
"""The label of the classifiers that got their first request after too many others."""


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"everclass_{name}", meaning, ["classifier", *labels], registry=_OWN)


_requests = _counter("requests", "Answers.", "route", "status")
_predictions = _counter("predictions", "Images classified.", "unknown")
_accepted = _counter("accepted_predictions", "Those accepted.")
_offers = _counter("review_offers", "Images offered for review.", "fate")
_swaps = _counter("swaps", "Versions that a process began to serve.")
_seconds = Histogram(
    "everclass_request_seconds",
    "Time to answer.",
    ["classifier", "route"],
    buckets=_BUCKETS,
    registry=_OWN,
)
_serving = Gauge(
    "everclass_serving_version",
    "The version that a process serves.",
    ["classifier", "provider"],
    multiprocess_mode="liveall",
    registry=_OWN,
)
_dtype = Gauge(
    "everclass_serving_precision",
    "1 for the precision in which a process serves, and 0 for those that it has left.",
    ["classifier", "precision"],
    multiprocess_mode="liveall",
    registry=_OWN,
)
_last_label: dict[tuple[Gauge, str], str] = {}
_with_traffic, _with_gauges = {""}, {""}


class ClassifierMetrics:
    """What this process reports of one classifier. The default one's label is empty."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._version: int | None = None
        if not label:  # its series are there from the start
            _accepted.labels(label)
            _swaps.labels(label)

    def note_request(self, route: str, status: int, seconds: float) -> None:
        """Only the default classifier has series for every route."""
        label, has_series = self._traffic_label(), not self._label or route.endswith(_ANSWERING)
        _requests.labels(label, route if has_series else "other", status).inc()
        if has_series:
            _seconds.labels(label, route).observe(seconds)

    def note_predictions(self, count: int, unknown: int, accepted: int) -> None:
        label = self._traffic_label()
        _accepted.labels(label).inc(accepted)
        _predictions.labels(label, "true").inc(unknown)
        _predictions.labels(label, "false").inc(count - unknown)

    def note_offers(self, fate: Literal["kept", "passed", "dropped"], count: int = 1) -> None:
        if count or not self._label:
            _offers.labels(self._traffic_label(), fate).inc(count)

    def note_serving(self, version: int, provider: str, dtype: str) -> None:
        self._move(_serving, provider, version, left_behind=math.nan)
        self._move(_dtype, dtype, 1, left_behind=0)
        _swaps.labels(self._traffic_label()).inc(version != self._version)
        self._version = version

    def note_unloaded(self, version: int | None) -> None:
        """Notes the version that the next request would load."""
        self._move(_serving, "unloaded", version or math.nan, left_behind=math.nan)
        if dtype := _last_label.get((_dtype, self._label)):
            self._move(_dtype, dtype, 0, left_behind=0)

    def processes_serving(self, version: int) -> int:
        """How many of this replica's do."""
        samples = (each for family in process_registry().collect() for each in family.samples)
        gauges = (each for each in samples if each.name == "everclass_serving_version")
        own = (each for each in gauges if each.labels["classifier"] == self._label)
        return len({each.labels.get("pid") for each in own if each.value == version})

    def _traffic_label(self) -> str:
        return self._label if _admit(self._label, _with_traffic, _MAX_WITH_TRAFFIC) else OTHERS

    def _move(self, gauge: Gauge, label: str, value: float, left_behind: float) -> None:
        """A series that is shared through files cannot be removed."""
        if not _admit(self._label, _with_gauges, _MAX_WITH_GAUGES):
            return
        if (former := _last_label.get((gauge, self._label), label)) != label:
            gauge.labels(self._label, former).set(left_behind)
        gauge.labels(self._label, label).set(value)
        _last_label[gauge, self._label] = label


def _admit(label: str, labels: set[str], most: int) -> bool:
    if len(labels) <= most:
        labels.add(label)
    return label in labels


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
