"""Latency and memory while versions are swapped, and while a phase trains on the same cores."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.performance.instance import Instance, peak_mb, resident_mb
from benchmarks.performance.learned import full_versions, learned
from benchmarks.performance.load import Timings, load, load_until
from benchmarks.performance.plan import Plan, print_table

CLIENTS = (1, 8)
_SWAPS = 25  # for each number of clients
_AFTERMATH_SECONDS = 0.5  # the old model is freed, and the worker scores the new one
_CALM_SECONDS = 1.0


def run(plan: Plan) -> None:
    for recipe in plan.recipes or ("default",):
        with learned(plan, recipe) as ours:
            _swaps(plan, recipe, ours, [each.version for each in full_versions(ours)])
            _phase(plan, recipe, ours)


def _swaps(plan: Plan, recipe: str, ours: Instance, versions: list[int]) -> None:
    """Between two full versions, so that every swap loads a top."""
    photos, service, wanted = plan.photos(), ours.service(), itertools.cycle(versions)
    memory, rows = [], []

    def swap() -> list[tuple[float, float]]:
        windows = []
        for version in itertools.islice(wanted, _SWAPS):
            start = time.monotonic()
            ours.client.promote(version)
            windows.append((start, time.monotonic() + _AFTERMATH_SECONDS))
            time.sleep(_AFTERMATH_SECONDS + _CALM_SECONDS)
            memory.append(resident_mb(service))
        return windows

    with peak_mb(service) as peak:
        for clients in CLIENTS:
            with ThreadPoolExecutor(1) as thread:
                swapping = thread.submit(swap)
                timings = load_until(ours.target, photos, clients, swapping.done)
            across, steady = Timings(), Timings()
            for start, end in timings.spans:
                hit = any(start < last and end > first for first, last in swapping.result())
                (across if hit else steady).spans.append((start, end))
            cells = [
                f"{each.ms(50):.0f} / {each.ms(99):.0f} ms of {len(each.spans)}"
                for each in (steady, across)
            ]
            rows.append([clients, *cells, f"{across.ms(99) / steady.ms(99):.2f}", timings.failed])
    header = ["clients", "p50 / p99 between swaps", "across swaps", "ratio of p99", "failed"]
    print_table(f"`{recipe}`: {_SWAPS} swaps for each row", header, rows)
    shown = sorted({1, 10, _SWAPS, _SWAPS + 1, _SWAPS + 10, len(memory)})
    print_table(
        f"Resident MB of the service process (its launcher holds another "
        f"{resident_mb(ours.launcher()) - resident_mb(service):.0f})",
        [*(f"after swap {count}" for count in shown), "peak"],
        [[*(f"{memory[count - 1]:.0f}" for count in shown), f"{peak():.0f}"]],
    )


def _phase(plan: Plan, recipe: str, ours: Instance) -> None:
    """The phase is stopped and continued in turn, so that both figures share the same minutes."""
    photos, client = plan.photos(), ours.client
    job = client.rebuild().id
    while client.job(job).stage != "training":
        time.sleep(0.1)
    (phase,) = ours.worker().children()
    rows = []
    for clients in CLIENTS:
        idle, busy, cpu_seconds = Timings(), Timings(), 0.0
        for _ in range(plan.rounds):
            phase.suspend()
            idle += load(ours.target, photos, clients, plan.seconds)
            phase.resume()
            before = sum(phase.cpu_times()[:2])
            busy += load(ours.target, photos, clients, plan.seconds)
            cpu_seconds += sum(phase.cpu_times()[:2]) - before
        cells = [f"{each.ms(50):.1f} / {each.ms(99):.0f}" for each in (idle, busy)]
        ratio, share = busy.ms(50) / idle.ms(50), cpu_seconds / busy.seconds
        rows.append([clients, *cells, f"{ratio:.2f}", f"{share:.2f}", idle.failed + busy.failed])
    if client.job(job).stage != "training":
        raise SystemExit("The phase ended before the measurement: lower --rounds or --seconds.")
    header = ["clients", "idle", "during a phase", "ratio of p50", "cores left to it", "failed"]
    print_table(f"`{recipe}`: p50 / p99 in ms", header, rows)
