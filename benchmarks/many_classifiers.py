"""What several classifiers, `also=` and shadows cost, as ratios from one run on an idle machine.

Usage: python -m benchmarks.many_classifiers DATA [PART...]
One model is learned. Every other classifier is a copy whose top is another file with the same
weights, so that the service must load and run it as it would a top of its own. No worker runs.
"""

import argparse
import itertools
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from benchmarks.performance.instance import MB, free_port
from benchmarks.performance.learned import learned
from benchmarks.performance.load import Target, Timings, load
from benchmarks.performance.plan import Plan, print_table
from everclass.local.supervisor import state_of
from everclass_core.blobs.store import Store
from everclass_core.classifiers.registry import Classifiers
from everclass_core.index.versions.live import store_version
from everclass_core.process.telemetry import disable_telemetry
from everclass_core.records.versions import Version
from everclass_core.settings import Settings

PARTS = ("shadow", "also", "even", "idle")
_CLIENTS = 8
_EVEN, _BUSY, _ALSO = 20, 10, 4

Row = tuple[str, str, str, str]
"""What was measured, the two figures, their ratio, and its target."""


class Service:
    def __init__(self, process: psutil.Process, port: int) -> None:
        self._process = process
        self.port = port
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60)

    def target(self, *paths: str) -> Target:
        """Requests go to each of the paths in turn."""
        targets = itertools.cycle([Target(self.port, path) for path in paths])

        class InTurn(Target):
            def request(self, photo: bytes) -> bytes:
                return next(targets).request(photo)

        return InTurn(self.port, "")

    def seconds(self, path: str, photo: bytes) -> float:
        began = time.monotonic()
        self.http.post(path, content=photo).raise_for_status()
        return time.monotonic() - began

    def own_mb(self) -> float:
        """Its processes' memory, less the libraries that a second service would share."""
        processes = [self._process, *self._process.children(recursive=True)]
        memory = (each.memory_info() for each in processes)
        return float(sum(each.rss - each.shared for each in memory) / MB)


@contextmanager
def serving(settings: Settings) -> Iterator[Service]:
    assert settings.redis_url
    variables = {
        "EVERCLASS_REDIS_URL": settings.redis_url.get_secret_value(),
        "EVERCLASS_BLOB_URL": str(settings.blob_url),
        "EVERCLASS_WORK_DIR": str(settings.work_dir),
    }
    command = [sys.executable, "-m", "everclass", "serve", "--port", str(port := free_port())]
    with (
        (settings.work_dir / f"service-{port}.log").open("w") as log,
        psutil.Popen(command, env=os.environ | variables, stdout=log, stderr=log) as process,
    ):
        try:
            service = Service(process, port)
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    if service.http.get("/readyz").is_success:
                        break
                time.sleep(0.2)
            else:
                raise SystemExit(f"The service did not start: {Path(log.name).read_text()}")
            yield service
        finally:
            process.terminate()


class Copies:
    """Makes classifiers and versions that equal the live one, but for the file of their top."""

    def __init__(self, settings: Settings, *, in_int8: bool) -> None:
        self._classifiers = Classifiers(settings)
        self._store = Store(settings)
        self._in_int8 = in_int8
        self._marks = itertools.count()
        self._names: list[str] = []
        live = self._store.index.live_version()
        assert live
        self._live, self._variant = live, self._store.index.variants.of(live)

    def classifiers(self, count: int) -> list[str]:
        while len(self._names) < count:
            self._names.append(self._classifier(f"copy-{len(self._names)}"))
        return self._names[:count]

    def version(self, *, own_top: bool) -> int:
        index, version = self._store.index, self._live
        if own_top:
            version = self._with_own_top(self._store, own_float=True)
        scores = index.evaluations[self._live.id]
        return index.transact(lambda tx: store_version(tx, version, scores)).id

    def _classifier(self, name: str) -> str:
        store = Store(self._classifiers.settings_of(self._classifiers.create(name)))
        index, live = self._store.index, self._live
        variant_blobs = self._variant.blobs if self._variant else ()
        for digest in {live.trunk_onnx, live.top_onnx, live.head, *variant_blobs}:
            self._link(digest, store)
        version = self._with_own_top(store, own_float=not self._in_int8)
        base, scores = index.bases[live.base], index.evaluations[live.id].but(breakdown=None)
        store.index.transact(lambda tx: tx.bases.put({base.id: base}))
        store.index.transact(lambda tx: tx.current.set(store_version(tx, version, scores).id))
        return name

    def _with_own_top(self, store: Store, *, own_float: bool) -> Version:
        version, variant = self._live, self._variant
        if own_float:
            version = version.but(top_onnx=self._marked(version.top_onnx, store))
        if variant and variant.graphs:
            graphs = variant.graphs.but(top_onnx=self._marked(variant.graphs.top_onnx, store))
            store.index.variants.put(version, variant.but(graphs=graphs))
        return version

    def _marked(self, digest: str, store: Store) -> str:
        """Appends a `doc_string`, which is the sixth field of an ONNX file."""
        return store.put(self._store.get(digest) + b"\x32\x08%08d" % next(self._marks))

    def _link(self, digest: str, store: Store) -> None:
        root = Path(str(self._classifiers.settings_of(self._classifiers.default).blob_url))
        source, link = (root / each.prefix / digest[:2] / digest for each in (self._store, store))
        link.parent.mkdir(parents=True, exist_ok=True)
        link.hardlink_to(source)


def _path(name: str) -> str:
    return f"/classifiers/{name}/v1/classify"


class Run:
    def __init__(self, plan: Plan, settings: Settings, service: Service) -> None:
        self._plan, self._service = plan, service
        self._photos = plan.photos(80)
        self._one = service.target("/v1/classify")
        self._load(self._one)()
        self._mb_of_one = service.own_mb()
        self.dtype = service.http.get("/v1/status").json()["precision"]
        self._copies = Copies(settings, in_int8=self.dtype == "int8")

    def shadow(self) -> Iterator[Row]:
        http, compared = self._service.http, {"full": 0, "quick": 0}

        def beside(kind: str) -> Callable[[], Timings]:
            trial = {"version": self._copies.version(own_top=kind == "full"), "share": 0}

            def turn() -> Timings:
                http.put("/v1/trial", json=trial).raise_for_status()
                self._service.seconds(f"/v1/classify?version={trial['version']}", self._photos[0])
                timings = self._load(self._one)()
                time.sleep(1.2)  # until it has been counted
                compared[kind] += http.get("/v1/trial").json()["compared"]
                http.delete("/v1/trial").raise_for_status()
                return timings

            return turn

        found = self._in_turns({"none": self._load(self._one)} | {k: beside(k) for k in compared})
        for kind, target in (("full", 0.75), ("quick", 0.95)):
            share = compared[kind] / len(found[kind].spans)
            what = f"with a shadow of a {kind} version, which saw {share:.0%}"
            yield _rates(what, found[kind], found["none"], target)

    def also(self) -> Iterator[Row]:
        query = "&".join(f"also={name}" for name in self._copies.classifiers(_ALSO))
        five = self._service.target(f"/v1/classify?{query}")
        self._service.seconds(f"/v1/classify?{query}", self._photos[0])
        for clients in (1, _CLIENTS):
            turns = {"one": self._load(self._one, clients), "five": self._load(five, clients)}
            one, more = (each.ms(50) for each in self._in_turns(turns).values())
            what = f"`also=` with {_ALSO} more, {clients} at a time"
            yield what, f"{more:.1f} ms against {one:.1f}", f"{more / one:.2f}", "at most 2"

    def even(self) -> Iterator[Row]:
        paths = ["/v1/classify", *map(_path, self._copies.classifiers(_EVEN - 1))]
        for path in paths:
            self._service.seconds(path, self._photos[0])
        many = self._load(self._service.target(*paths))
        found = self._in_turns({"one": self._load(self._one), "many": many})
        yield _rates(f"{_EVEN} classifiers, against one", found["many"], found["one"], 0.9)
        mb, apart = self._service.own_mb(), _EVEN * self._mb_of_one
        what = f"their memory, against {_EVEN} services"
        yield what, f"{mb:.0f} MB against {apart:.0f}", f"{mb / apart:.2f}", "at most 0.25"

    def idle(self, count: int) -> Iterator[Row]:
        service, names = self._service, self._copies.classifiers(count - 1)
        busy, waits, memory = service.target(*map(_path, names[:_BUSY])), [], []
        before = self._load(busy)()
        with _in_background(self._load(busy)):
            for name in names[: _BUSY - 1 : -1]:
                waits.append(service.seconds(_path(name), self._photos[0]))
                memory.append(service.own_mb())
        half, waits = len(memory) // 2, sorted(waits)
        figures = f"{waits[half]:.2f} s, and {waits[-1]:.2f} at worst"
        yield f"an idle one of {count}, while {_BUSY} are busy", figures, "", "at most 2 s"
        early, late = max(memory[:half]), max(memory[half:])
        what = "peak memory as the second half wakes, against the first"
        yield what, f"{late:.0f} MB against {early:.0f}", f"{late / early:.2f}", "about 1"
        scrapes = [_timed(lambda: service.http.get("/metrics").raise_for_status()) for _ in "12"]
        yield "a scrape", f"{scrapes[0]:.2f} s at first, then {scrapes[1]:.2f}", "", ""
        yield f"{_BUSY} busy ones of {count}", f"{before.rate:.1f} a second", "", ""

    def _load(self, target: Target, clients: int = _CLIENTS) -> Callable[[], Timings]:
        def turn() -> Timings:
            timings = load(target, self._photos, clients, self._plan.seconds)
            if timings.failed:
                raise SystemExit(f"{timings.failed} requests failed: {timings.last_answer[:300]!r}")
            return timings

        return turn

    def _in_turns(self, turns: Mapping[str, Callable[[], Timings]]) -> dict[str, Timings]:
        found = {name: Timings() for name in turns}
        for number in range(self._plan.rounds):
            for name in list(turns)[:: -1 if number % 2 else 1]:
                found[name] += turns[name]()
        return found


def _rates(what: str, ours: Timings, other: Timings, target: float) -> Row:
    figures = f"{ours.rate:.1f} a second against {other.rate:.1f}"
    return what, figures, f"{ours.rate / other.rate:.3f}", f"at least {target}"


def _timed(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


@contextmanager
def _in_background(turn: Callable[[], Timings]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.is_set():
            turn()

    with ThreadPoolExecutor(1) as thread:
        traffic = thread.submit(repeat)
        try:
            yield
        finally:
            done.set()
        traffic.result()


def _learned(plan: Plan, recipe: str) -> Path:
    """A copy of the data folder that `benchmarks.performance` keeps."""
    if not (kept := (plan.models or plan.scratch / "models") / Path(recipe).stem).exists():
        with learned(plan, recipe):
            pass
    return shutil.copytree(kept, plan.scratch / "data")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds train/ and class-order.txt")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; else all")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--classifiers", type=int, default=200, help="in the part `idle`")
    parser.add_argument("--rounds", type=int, default=4, help="turns that each contestant gets")
    parser.add_argument("--seconds", type=float, default=2, help="the least that a turn lasts")
    parser.add_argument("--models", type=Path, help="keeps what is learned here, for later runs")
    asked = parser.parse_args()
    if unknown := set(asked.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}: choose from {', '.join(PARTS)}")
    for name in [name for name in os.environ if name.startswith("EVERCLASS_")]:
        del os.environ[name]  # the defaults are what is measured, and no other instance is touched
    os.environ["EVERCLASS_DEVICE"] = "cpu"
    disable_telemetry()
    with ExitStack() as running:
        scratch = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="everclass-")))
        plan = Plan(asked.data, scratch, asked.rounds, asked.seconds, None, asked.models)
        data = _learned(plan, asked.recipe)
        settings = running.enter_context(state_of(Settings(work_dir=data / "work"), data))
        run = Run(plan, settings, running.enter_context(serving(settings)))
        parts = {
            "shadow": run.shadow(),
            "also": run.also(),
            "even": run.even(),
            "idle": run.idle(asked.classifiers),
        }
        for part in (each for each in PARTS if each in (asked.parts or PARTS)):
            print_table(f"{part}, in {run.dtype}", ("", "figures", "ratio", "target"), parts[part])


if __name__ == "__main__":
    main()
