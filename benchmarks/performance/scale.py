"""1,000 classes and 50,000 images beside 100 and 5,000."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import httpx

from benchmarks.performance.instance import Instance
from benchmarks.performance.large_state import IMAGES_OF_A_CLASS, fill
from benchmarks.performance.learned import settle
from benchmarks.performance.load import load
from benchmarks.performance.plan import Plan, print_table
from everclass_core.imaging.folders import class_folders
from everclass_core.index.transactions.index import Index
from everclass_core.records.jobs import Lane

SIZES = (100, 1000)
_VERSIONS = 100  # a full page
_PHOTOS = 20
_ROUTES = (
    "/v1/classes?limit=1000",
    "/v1/classes/1/images",
    "/v1/batches",
    "/v1/jobs",
    "/v1/models?order=newest",
    "/v1/log",
    "/metrics",
)


def run(plan: Plan) -> None:
    for number, recipe in enumerate(plan.recipes or ("default", "frozen")):
        with ExitStack() as running:
            instances = {
                size: running.enter_context(Instance(plan.scratch / f"{number}-{size}", recipe))
                for size in SIZES
            }
            for size, ours in instances.items():
                _prepare(ours, size)
            _compare(plan, recipe, instances)


def _prepare(ours: Instance, classes: int) -> None:
    ours.worker().suspend()
    fill(ours.settings, classes, _VERSIONS)
    if len(ours.client.model().labels) != classes:
        raise SystemExit(f"The state was not built: {ours.client.jobs()[-1]}")
    # A lease that never ends keeps phases away, since the made-up images have no pixels.
    Index(ours.settings).transact(lambda tx: tx.lease(Lane.PHASE).set("benchmark"))
    ours.worker().resume()
    settle(ours)


def _compare(plan: Plan, recipe: str, instances: dict[int, Instance]) -> None:
    train, photos = class_folders(plan.data / "train"), plan.photos()
    unseen = iter(label for label, files in train.items() if len(files) >= _PHOTOS)
    ms: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for turn in range(plan.rounds + 1):
        label = next(unseen)
        new = {f"{label}/{file.name}": file for file in train[label][:_PHOTOS]}
        for size, ours in instances.items():
            what = "a quick version" if turn else "a worker's first quick version"
            ms[what][size].append(_ms(partial(_await_live, ours, ours.client.upload(new).job)))
            settle(ours)
            ms["classify, p50"][size].append(load(ours.target, photos, 1, plan.seconds).ms(50))
            with httpx.Client(base_url=ours.client.url, trust_env=False) as http:
                for route in _ROUTES:
                    ms[f"`GET {route}`"][size].append(_ms(partial(_get, http, route)))
    rows = []
    for what, by_size in ms.items():
        few, many = (statistics.median(by_size[size]) for size in SIZES)
        slowest = max(by_size[SIZES[-1]])
        rows.append([what, f"{few:.1f}", f"{many:.1f}", f"{many / few:.2f}", f"{slowest:.0f}"])
    sizes = [f"{size:,} classes, {size * IMAGES_OF_A_CLASS:,} images" for size in SIZES]
    served = " and ".join(str(ours.client.status().precision) for ours in instances.values())
    title = f"`{recipe}`, served in {served} at the end: medians in ms"
    print_table(title, ["", *sizes, "ratio", "slowest"], rows)


def _ms(work: Callable[[], None]) -> float:
    began = time.monotonic()
    work()
    return 1000 * (time.monotonic() - began)


def _get(http: httpx.Client, route: str) -> None:
    http.get(route).raise_for_status()


def _await_live(ours: Instance, job: int) -> None:
    """A job reports its quick version only once the service has loaded it."""
    while (quick := ours.client.job(job).quick) is None:
        time.sleep(0.03)
    if quick.outcome != "promoted":
        raise SystemExit(f"No quick version: {ours.client.job(job)}")
