"""Everclass beside its peers and the ceiling: the same weights, cores and JPEGs."""

import itertools
import json
import math
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from benchmarks.performance.bare import BareGraphs, Ends, save_live_model
from benchmarks.performance.instance import Instance
from benchmarks.performance.load import Timings, load, timed
from benchmarks.performance.peers import Peer, setups
from benchmarks.performance.plan import Plan, print_table
from everclass_core.images import decode
from everclass_core.machine import usable_cores

CLIENTS = (1, 8, 64)
_LARGE_BYTES = 500_000
_CLASSES = 8  # the head's size is the scale part's subject

Results = dict[tuple[str, str, int], Timings]
"""By contestant, its settings and the number of clients."""


class Ceiling:
    """ONNX Runtime on ready tensors, in each way that might be its fastest."""

    def __init__(self, model: Path) -> None:
        self._cores, self._size = usable_cores(), Ends(model).size
        self._wide, self._narrow = BareGraphs(model, self._cores), BareGraphs(model, 1)

    def rates(self, photos: list[bytes], seconds: float) -> dict[str, float]:
        pixels = np.stack([decode(photo, self._size) for photo in photos[:8]])

        def rate(graphs: BareGraphs, images: int) -> float:
            return images * timed(lambda: graphs(pixels[:images]), seconds).rate

        with ThreadPoolExecutor(self._cores) as threads:
            side_by_side = sum(threads.map(lambda _: rate(self._narrow, 1), range(self._cores)))
        return {
            "an image on each core": side_by_side,
            "one image on all cores": rate(self._wide, 1),
            "batches of 8": rate(self._wide, 8),
        }

    def floor(self, photos: list[bytes], seconds: float) -> Timings:
        """Decoding plus inference, one photo at a time."""
        each = itertools.cycle(photos)
        return timed(lambda: self._wide(decode(next(each), self._size)[None]), seconds)


def run(plan: Plan) -> None:
    photo_sets = {"grocery photos": plan.photos(), "12-megapixel photos": plan.large_photos()}
    for number, recipe in enumerate(plan.recipes or ("default", "small")):
        with Instance(plan.scratch / str(number), recipe) as ours, ExitStack() as running:
            ours.learn(plan.training_photos(plan.order[:_CLASSES]))
            model = save_live_model(ours.settings, plan.scratch / f"model-{number}")
            first = plan.photos()[0]
            peers = [
                running.enter_context(closing(Peer(setup, model, first)))
                for setup in setups(usable_cores())
            ]
            _check_agreement(ours, peers, first)
            for name, photos in photo_sets.items():
                kilobytes = sum(map(len, photos)) / len(photos) / 1000
                title = f"`{recipe}`, {name} of {kilobytes:.0f} kB"
                _contest(plan, title, ours, peers, Ceiling(model), photos)


def _check_agreement(ours: Instance, peers: list[Peer], photo: bytes) -> None:
    expected = ours.client.classify(photo).predictions[0]
    for peer in peers:
        with peer.awake():
            answer = json.loads(load(peer.target, [photo], 1, 0).last_answer)
        answer = answer[0] if isinstance(answer, list) else answer
        if answer["label"] != expected.label:
            raise SystemExit(f"{peer.setup.name} answers {answer}, not {expected.label}.")


def _contest(
    plan: Plan, title: str, ours: Instance, peers: list[Peer], ceiling: Ceiling, photos: list[bytes]
) -> None:
    results: Results = defaultdict(Timings)
    bare_rates = defaultdict(list)
    floor, after_burst, floor_after_burst = Timings(), Timings(), Timings()
    large = len(photos[0]) > _LARGE_BYTES
    # The peers take minutes for a round of large photos, and there the gaps dwarf the noise.
    for _ in range(math.ceil(plan.rounds / 3) if large else plan.rounds):
        for clients in CLIENTS:
            if clients == 1:
                floor += ceiling.floor(photos, plan.seconds)
            if saturating := clients == max(CLIENTS):
                for way, rate in ceiling.rates(photos, plan.seconds).items():
                    bare_rates[way].append(rate)
            results["Everclass", "", clients] += load(ours.target, photos, clients, plan.seconds)
            if saturating:
                after_burst += load(ours.target, photos, 1, 1)
                floor_after_burst += ceiling.floor(photos, 1)
            for peer in (each for each in peers if each.setup.may_win(clients, large)):
                with peer.awake():
                    timings = load(peer.target, photos, clients, plan.seconds)
                results[peer.setup.name, str(peer.setup), clients] += timings
    _report(title, results)
    means = {way: float(np.mean(rates)) for way, rates in bare_rates.items()}
    saturated = results["Everclass", "", max(CLIENTS)].rate
    print("\nThe ceiling:", "; ".join(f"{way}, {rate:.1f}/s" for way, rate in means.items()))
    print(f"Everclass, saturated: {saturated / max(means.values()):.0%} of the best of these")
    for when, served, bare in (
        ("steadily", results["Everclass", "", 1], floor),
        ("in the second after a burst", after_burst, floor_after_burst),
    ):
        print(
            f"p50 of one client, {when}: {served.ms(50):.1f} ms, against {bare.ms(50):.1f} ms "
            "for decoding plus inference",
            flush=True,
        )


def _report(title: str, results: Results) -> None:
    def best(name: str, clients: int) -> str:
        own = {key[1]: each for key, each in results.items() if (key[0], key[2]) == (name, clients)}
        settings, timings = max(own.items(), key=lambda pair: pair[1].rate)
        notes = [settings, f"{timings.failed} failed" if timings.failed else ""]
        note = f" ({', '.join(filter(None, notes))})" if any(notes) else ""
        figures = f"{timings.rate:.1f} / {timings.ms(50):.1f} / {timings.ms(99):.0f}"
        return f"{figures} of {len(timings.spans)}{note}"

    print_table(
        f"{title}: answers a second / p50 / p99 in ms (the processes × threads that did best)",
        ["server", *(f"{clients} at once" for clients in CLIENTS)],
        [
            [name, *(best(name, clients) for clients in CLIENTS)]
            for name in dict.fromkeys(key[0] for key in results)
        ],
    )
