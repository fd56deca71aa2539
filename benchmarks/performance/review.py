"""What review costs in throughput, and how fast a full queue answers."""

import functools
import itertools
import statistics
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta

import httpx
import numpy as np

from benchmarks.performance.instance import Instance
from benchmarks.performance.learned import learned
from benchmarks.performance.load import Timings, load, timed
from benchmarks.performance.plan import Plan, print_table
from everclass_core.blobs.files import digest_of
from everclass_core.index.stores.review import Entry
from everclass_core.index.transactions.index import Index
from everclass_core.inference.head import unit
from everclass_core.records.record import utc_now

KEPT, CLIENTS = 10_000, 16
_PHOTOS_IN_A_TURN = 400


def run(plan: Plan) -> None:
    for recipe in plan.recipes or ["default"]:
        with learned(plan, recipe) as off, learned(plan, recipe, review_size=KEPT) as on:
            _throughput(plan, recipe, off, on)
            _full_queue(plan, on)


def _throughput(plan: Plan, recipe: str, off: Instance, on: Instance) -> None:
    """The queue never fills and no photo comes twice, so that nearly every one is written."""
    totals, turns = {off: Timings(), on: Timings()}, _fresh_photos(plan)
    for number in range(plan.rounds):
        photos = next(turns)
        for each in (off, on) if number % 2 else (on, off):
            totals[each] += load(each.target, photos, CLIENTS, plan.seconds)
            time.sleep(0.5)
            each.client.groups(wait=60)  # or the other's turn would pay for it
    rates = [each.rate for each in totals.values()]
    row = [*(f"{each:.1f}" for each in rates), f"{rates[1] / rates[0]:.3f}"]
    kept = f"{len(on.client.review())} of {len(totals[on].spans)}"
    header = ["review off", "review on", "ratio", "images kept"]
    print_table(f"`{recipe}`: answers a second, {CLIENTS} clients", header, [[*row, kept]])


def _fresh_photos(plan: Plan) -> Iterator[Sequence[bytes]]:
    photos = itertools.cycle(plan.photos(2400))
    for turn in itertools.count():
        yield [next(photos) + str(turn).encode() for _ in range(_PHOTOS_IN_A_TURN)]


def _full_queue(plan: Plan, on: Instance) -> None:
    """The kept embeddings are repeated with noise, since classifying as many takes long."""
    index = Index(on.settings)
    live, real = index.live_version(), index.review.many(index.review.ids())
    assert live is not None
    points, noise = index.review.embeddings(live, real), np.random.default_rng(0)
    entries = []
    for number, id in zip(range(KEPT - len(real)), itertools.cycle(real)):
        image = real[id].but(id=digest_of(b"%d" % number), expires_at=utc_now() + timedelta(days=1))
        point = unit(points[id] + noise.normal(0, 0.01, points[id].shape))
        entries.append(Entry(image, 1, point, live))
    for at in range(0, len(entries), 500):
        index.review.add(entries[at : at + 500], KEPT, 2**40)
    began = time.monotonic()
    groups = on.client.groups(wait=600)
    rows = [["a worker's regrouping, once", f"{1000 * (time.monotonic() - began):.0f}"]]
    with httpx.Client(base_url=on.client.url) as http:
        for route in (
            "/v1/review/groups?limit=1000",
            "/v1/suspects?limit=1000",
            "/v1/review",
            "/metrics",
        ):
            spans = timed(functools.partial(_get, http, route), 2).spans
            rows.append([f"`{route}`", f"{1000 * statistics.median(b - a for a, b in spans):.0f}"])
    title = f"With {len(index.review):,} kept images in {len(groups)} groups; medians"
    print_table(title, ["", "ms"], rows)


def _get(http: httpx.Client, route: str) -> None:
    http.get(route).raise_for_status()
