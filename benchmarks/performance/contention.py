"""A large upload alone, and beside a steady stream of feedback."""

import itertools
import statistics
import threading
import time
from collections.abc import Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks.performance.instance import Instance
from benchmarks.performance.learned import learned
from benchmarks.performance.load import timed
from benchmarks.performance.plan import Plan, print_table
from benchmarks.performance.uploads import pack

PHOTOS = 4000
RATES = (0, 5)  # feedback requests a second

_numbers = itertools.count()


def run(plan: Plan) -> None:
    label, photo = plan.order[0], plan.photos(1)[0]
    seconds: dict[int, list[float]] = {rate: [] for rate in RATES}
    answered = dict.fromkeys(RATES, 0)
    with learned(plan, (plan.recipes or ["default"])[0]) as ours:
        ours.worker().suspend()  # learning the batches is not what is timed
        inference = timed(lambda: ours.client.classify(photo), plan.seconds).ms(50) / 1000
        for turn, rate in itertools.product(range(plan.rounds), RATES):
            archive = pack(plan, PHOTOS, salt=f"{turn} {rate} ")
            with _feedback(ours, photo, label, rate) as answers:
                began = time.monotonic()
                ours.client.upload(archive)
                seconds[rate].append(time.monotonic() - began)
                answered[rate] += len(answers)
        ours.worker().resume()
    alone, rows = statistics.median(seconds[0]), []
    for rate in RATES:
        median, each_turn = statistics.median(seconds[rate]), answered[rate] / plan.rounds
        figures = median, median / alone, each_turn, each_turn * inference
        rows.append([rate, *(f"{each:.2f}" for each in figures)])
    header = ["feedback a second", "seconds", "against none", "sent", "their inference, s"]
    print_table(f"An upload of {PHOTOS:,} photos; medians", header, rows)


@contextmanager
def _feedback(ours: Instance, photo: bytes, label: str, rate: int) -> Iterator[Sized]:
    """Each request goes on time, whether or not the one before has been answered."""
    answers: list[Future[object]] = []
    stop = threading.Event()

    def send() -> None:
        due = time.monotonic()
        while rate and not stop.wait(max(0, due - time.monotonic())):
            fresh = photo + str(next(_numbers)).encode()
            answers.append(threads.submit(ours.client.feedback, fresh, label))
            due += 1 / rate

    with ThreadPoolExecutor(32) as threads:
        stream = threads.submit(send)
        try:
            yield answers
        finally:
            stop.set()
        for each in (stream, *answers):
            each.result()
