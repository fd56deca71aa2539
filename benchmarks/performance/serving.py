"""Everclass beside its peers and the ceiling: the same weights, cores and JPEGs."""

import json
import math
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path

import numpy as np

from benchmarks.performance.bare import BareGraphs, Ends, save_live_model
from benchmarks.performance.instance import Instance
from benchmarks.performance.learned import has_variant, learned
from benchmarks.performance.load import Timings, load, timed
from benchmarks.performance.peers import Peer, setups
from benchmarks.performance.plan import Plan, print_table
from everclass_core.imaging.decoding import decode
from everclass_core.process.machine import usable_cores

CLIENTS = (1, 8, 64)
_LARGE_BYTES = 500_000
_FINALISTS = 2  # of a peer's settings, those that go on after the first round
_OURS = "Everclass"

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
            graphs(pixels[:images])  # the first run of a size is slower
            return images * timed(lambda: graphs(pixels[:images]), seconds).rate

        def side_by_side(images: int) -> float:
            with ThreadPoolExecutor(self._cores) as threads:
                return sum(threads.map(lambda _: rate(self._narrow, images), range(self._cores)))

        return {
            "an image on each core": side_by_side(1),
            "a batch of 8 on each core": side_by_side(8),
            "a batch of 8 on all cores": rate(self._wide, 8),
        }


def run(plan: Plan) -> None:
    photo_sets = {"grocery photos": plan.photos(), "12-megapixel photos": plan.large_photos()}
    first = plan.photos()[0]
    for number, recipe in enumerate(plan.recipes or ("default", "small")):
        with learned(plan, recipe) as ours, ExitStack() as running:
            precision = ours.client.status().precision
            usual = save_live_model(ours.settings, plan.scratch / f"float32-{number}")
            same = save_live_model(
                ours.settings, plan.scratch / f"same-{number}", int8=has_variant(ours)
            )
            peers = [
                running.enter_context(closing(Peer(setup, same if setup.same else usual, first)))
                for setup in setups(usable_cores(), plan.bentoml)
            ]
            _check_agreement(ours, peers, plan.training_photos(plan.order[:1]).popitem()[1])
            for name, photos in photo_sets.items():
                kilobytes = sum(map(len, photos)) / len(photos) / 1000
                title = f"`{recipe}` in {precision}, {name} of {kilobytes:.0f} kB"
                _contest(plan, title, ours, peers, Ceiling(usual), photos)


def _check_agreement(ours: Instance, peers: list[Peer], photo: Path) -> None:
    expected = ours.client.classify(photo).predictions[0]
    for peer in peers:
        with peer.awake():
            answer = json.loads(load(peer.target, [photo.read_bytes()], 1, 0).last_answer)
        answer = answer[0] if isinstance(answer, list) else answer
        if answer["label"] != expected.label:
            raise SystemExit(f"{peer.setup.name} answers {answer}, not {expected.label}.")


def _contest(
    plan: Plan, title: str, ours: Instance, peers: list[Peer], ceiling: Ceiling, photos: list[bytes]
) -> None:
    results: Results = defaultdict(Timings)
    bare_rates = defaultdict(list)
    large = len(photos[0]) > _LARGE_BYTES
    entrants = {
        clients: [peer for peer in peers if peer.setup.may_win(clients, large)]
        for clients in (CLIENTS[:2] if large else CLIENTS)
    }
    load(ours.target, photos, 8, 0.5)  # as each peer was warmed
    # With large photos, the gaps dwarf the noise.
    for number in range(math.ceil(plan.rounds / 2) if large else plan.rounds):
        for clients, rivals in entrants.items():
            for peer in [None, *rivals][:: -1 if number % 2 else 1]:
                key = (peer.setup.name, str(peer.setup)) if peer else (_OURS, "")
                with peer.awake() if peer else nullcontext():
                    timings = load((peer or ours).target, photos, clients, plan.seconds)
                results[*key, clients] += timings
            entrants[clients] = _finalists(rivals, results, clients)
        for way, rate in ({} if large else ceiling.rates(photos, plan.seconds)).items():
            bare_rates[way].append(rate)
    _report(title, results, list(entrants))
    for way, rates in bare_rates.items():
        print(f"The float32 ceiling, {way}: {np.mean(rates):.1f} a second", flush=True)


def _finalists(peers: list[Peer], results: Results, clients: int) -> list[Peer]:
    by_name = defaultdict(list)
    for peer in sorted(peers, key=lambda p: -results[p.setup.name, str(p.setup), clients].rate):
        by_name[peer.setup.name].append(peer)
    finalists = [peer for ranked in by_name.values() for peer in ranked[:_FINALISTS]]
    for peer in set(peers) - set(finalists):
        del results[peer.setup.name, str(peer.setup), clients]
    return finalists


def _report(title: str, results: Results, crowds: list[int]) -> None:
    def best(name: str, clients: int) -> str:
        own = {key[1]: each for key, each in results.items() if (key[0], key[2]) == (name, clients)}
        settings, timings = max(own.items(), key=lambda pair: pair[1].rate)
        notes = [settings, f"{timings.failed} failed" if timings.failed else ""]
        note = f" ({', '.join(filter(None, notes))})" if any(notes) else ""
        figures = f"{timings.rate:.1f} / {timings.ms(50):.1f} / {timings.ms(99):.0f}"
        return f"{figures} of {len(timings.spans)}{note}"

    print_table(
        f"{title}: answers a second / p50 / p99 in ms (the processes × threads that did best)",
        ["server", *(f"{clients} at once" for clients in crowds)],
        [
            [name, *(best(name, clients) for clients in crowds)]
            for name in dict.fromkeys(key[0] for key in results)
        ],
    )
