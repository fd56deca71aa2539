"""Everclass beside its peers and the ceiling: the same weights, cores and JPEGs."""

import importlib.util
import json
import math
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path

import numpy as np

from benchmarks.performance.bare import BareGraphs, Ends, save_live_model
from benchmarks.performance.instance import Instance
from benchmarks.performance.learned import learned, served_variant
from benchmarks.performance.load import Timings, load, timed
from benchmarks.performance.peers import Peer, setups, setups_beside_a_gpu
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

    def __init__(self, model: Path, device: str) -> None:
        self._cores, self._size = usable_cores(), Ends(model).size
        self._narrow = BareGraphs(model, 1, device)
        self._wide = BareGraphs(model, self._cores) if device == "cpu" else None

    def rates(self, photos: list[bytes], seconds: float) -> dict[str, float]:
        pixels = np.stack([decode(photo, self._size) for photo in photos[:32]])

        def rate(graphs: BareGraphs, images: int) -> float:
            graphs(pixels[:images])  # the first run of a size is slower
            return images * timed(lambda: graphs(pixels[:images]), seconds).rate

        def side_by_side(images: int) -> float:
            with ThreadPoolExecutor(self._cores) as threads:
                return sum(threads.map(lambda _: rate(self._narrow, images), range(self._cores)))

        if self._wide is None:
            return {"one image": rate(self._narrow, 1), "batches of 32": rate(self._narrow, 32)}
        return {
            "an image on each core": side_by_side(1),
            "a batch of 8 on each core": side_by_side(8),
            "a batch of 8 on all cores": rate(self._wide, 8),
        }


def run(plan: Plan) -> None:
    photo_sets = {"grocery photos": plan.photos()}
    if not plan.clients:
        photo_sets["12-megapixel photos"] = plan.large_photos()
    for recipe in plan.recipes or ("default", "small"):
        with learned(plan, recipe) as ours:
            compare(plan, recipe, ours, photo_sets)


def compare(plan: Plan, recipe: str, ours: Instance, photo_sets: dict[str, list[bytes]]) -> None:
    """Starts the peers on the instance's live model, and prints a table for each set of photos."""
    name, variant, cores = Path(recipe).stem, served_variant(ours), usable_cores()
    folder = Path(tempfile.mkdtemp(dir=plan.scratch))
    usual = save_live_model(ours.settings, folder / "float32")
    same = save_live_model(ours.settings, folder / "same", variant)
    ceilings = {"float32": Ceiling(usual, plan.device)}
    if plan.device == "cuda" and variant:
        ceilings[variant] = Ceiling(same, plan.device)
    crowds = plan.clients or CLIENTS
    wanted = [
        each
        for each in (
            setups_beside_a_gpu(cores)
            if max(crowds) > max(CLIENTS)
            else setups(cores, plan.bentoml)
        )
        if any(each.may_win(clients, False) for clients in crowds)
    ]
    if importlib.util.find_spec("litserve") is None:
        print("\nLitServe is left out: install the extra `benchmarks`.")
        wanted = []
    with ExitStack() as running:
        first = plan.photos()[0]
        peers = [
            running.enter_context(closing(Peer(setup, same if setup.same else usual, first)))
            for setup in wanted
        ]
        _check_agreement(ours, peers, plan.training_photos(plan.order[:1]).popitem()[1])
        for kind, photos in photo_sets.items():
            kilobytes = sum(map(len, photos)) / len(photos) / 1000
            title = f"`{name}` in {ours.client.status().precision}, {kind} of {kilobytes:.0f} kB"
            _contest(plan, title, ours, peers, ceilings, photos)


def _check_agreement(ours: Instance, peers: list[Peer], photo: Path) -> None:
    expected = ours.client.classify(photo).predictions[0]
    for peer in peers:
        with peer.awake():
            answer = json.loads(load(peer.target, [photo.read_bytes()], 1, 0).last_answer)
        answer = answer[0] if isinstance(answer, list) else answer
        if answer["label"] != expected.label:
            raise SystemExit(f"{peer.setup.name} answers {answer}, not {expected.label}.")


def _contest(
    plan: Plan,
    title: str,
    ours: Instance,
    peers: list[Peer],
    ceilings: dict[str, Ceiling],
    photos: list[bytes],
) -> None:
    results: Results = defaultdict(Timings)
    bare_rates = defaultdict(list)
    large = len(photos[0]) > _LARGE_BYTES
    entrants = {
        clients: [peer for peer in peers if peer.setup.may_win(clients, large)]
        for clients in (CLIENTS[:2] if large else plan.clients or CLIENTS)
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
        for dtype, ceiling in ({} if large or number > 1 else ceilings).items():
            for way, rate in ceiling.rates(photos, plan.seconds).items():
                bare_rates[f"in {dtype}, {way}"].append(rate)
    _report(title, results, list(entrants))
    for way, rates in bare_rates.items():
        print(f"Bare ONNX Runtime {way}: {np.mean(rates):.1f} a second", flush=True)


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
        lead = results[_OURS, "", clients].rate / timings.rate
        return f"{figures} of {len(timings.spans)}{note}" + f"; ours {lead:.2f}×" * (name != _OURS)

    print_table(
        f"{title}: answers a second / p50 / p99 in ms (the processes × threads that did best)",
        ["server", *(f"{clients} at once" for clients in crowds)],
        [
            [name, *(best(name, clients) for clients in crowds)]
            for name in dict.fromkeys(key[0] for key in results)
        ],
    )
