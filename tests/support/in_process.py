"""A data folder's Redis, with the service and real phases in the test's own process.

It spares a test of learning the imports of four processes. Tests of processes use `Up`.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from everclass.local.supervisor import state_of
from everclass_core.index.jobs.claims import needs_worker
from everclass_core.index.transactions.index import Index
from everclass_core.records.jobs import Lane
from everclass_core.settings import Settings
from everclass_training.worker.child.child_main import answer
from everclass_training.worker.lanes.head_lane import HeadLane
from everclass_training.worker.lanes.phase_lane import PhaseLane
from everclass_training.worker.lanes.runner import Runner
from tests.support.service import client_of_own_service


@contextmanager
def client_of_folder(data, **changes):
    with (
        state_of(Settings(work_dir=data / "work", **changes), data) as settings,
        _working(settings),
        client_of_own_service(settings) as client,
    ):
        yield client


@contextmanager
def _working(settings):
    index, stopping = Index(settings), threading.Event()
    phases = PhaseLane(settings, index, partial(_run_here, settings))
    phases.settle_recipe()

    def follow(lane, work):
        runner = Runner(settings, index, lane, work, stopping)
        while not stopping.wait(0.1):
            if needs_worker(index, lane):
                runner.drain(lambda: None)

    with ThreadPoolExecutor() as threads:
        lanes = [
            threads.submit(follow, Lane.HEAD, HeadLane(settings, index).work),
            threads.submit(follow, Lane.PHASE, phases.work),
        ]
        try:
            yield
        finally:
            stopping.set()
            for lane in lanes:
                lane.result()


def _run_here(settings, request, _watch):
    events = []
    answer(request, settings, events.append)
    if events[-1].failure:
        raise events[-1].failure.as_error()
    return events[-1]
