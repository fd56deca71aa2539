"""The process that holds torch: it reads requests, a line each, and writes events."""

import logging
import os
import sys
from collections.abc import Callable

from everclass_core.errors import EverclassError
from everclass_core.process.lifetime import when_orphaned
from everclass_core.process.logs import configure_logs, log_context
from everclass_core.process.machine import (
    PHASE_NICENESS,
    give_way,
    quick_imports,
    return_freed_memory,
)
from everclass_core.records.jobs import Lane
from everclass_core.settings import Settings, load_settings
from everclass_training.worker.child.messages import Event, Failure, Request
from everclass_training.worker.lanes.progress import overall_progress


def main() -> None:
    when_orphaned(int(sys.argv[1]), lambda: os._exit(1))
    give_way(PHASE_NICENESS)
    # Libraries print; only events may reach the worker's pipe.
    events = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send(event: Event) -> None:
        print(event.model_dump_json(), file=events)

    settings = load_settings()
    configure_logs(settings)
    # Imported only now, so that the orphan watch already runs while torch loads.
    with quick_imports():
        import torch

        from everclass_training.learning.device import free_tensors
        from everclass_training.worker.child import phase, remake, start  # noqa: F401

    for line in sys.stdin.buffer:
        request = Request.model_validate_json(line)
        with log_context(job_ids=request.job_ids):
            answer(request, settings.model_copy(update={"namespace": request.namespace}), send)
        torch.compiler.reset()  # or its limit on recompiling would span phases
        free_tensors()
        return_freed_memory()
    os._exit(0)  # the worker is gone, and unloading torch would take a second


def answer(request: Request, settings: Settings, send: Callable[[Event], None]) -> None:
    """Does what the request asks. The last event sent is its result or its failure."""
    from everclass_training.worker.child.phase import run_phase
    from everclass_training.worker.child.remake import export_lost_graphs
    from everclass_training.worker.child.start import run_start

    def report(stage: str, done: int, total: int, loss: float | None = None) -> None:
        send(Event(progress=overall_progress(Lane.PHASE, stage, done, total).but(loss=loss)))

    try:
        if request.start:
            send(Event(start=run_start(request.start, settings)))
        elif request.remake:
            send(Event(remade=export_lost_graphs(request.remake, settings)))
        elif request.phase:
            checkpointed = Event(checkpointed=True)
            send(
                Event(phase=run_phase(request.phase, settings, report, lambda: send(checkpointed)))
            )
    except Exception as error:
        if not isinstance(error, EverclassError):
            logging.getLogger(__package__).exception("The training process failed")
        send(Event(failure=Failure.of(error)))


if __name__ == "__main__":
    main()
