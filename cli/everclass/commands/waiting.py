"""Following a job to its end."""

import sys

from everclass.client import Client
from everclass.commands.output import (
    activity,
    note,
    progress_bar,
)
from everclass_core.errors import EverclassError
from everclass_core.records.jobs import Job


def follow(client: Client, job: int) -> Job:
    if not client.status().workers:
        note("No worker is running: the job waits until `everclass worker` starts.")
    announced = False
    with progress_bar() as show:

        def on_progress(found: Job) -> None:
            nonlocal announced
            if found.state not in ("queued", "running"):
                return
            if found.quick and found.quick.outcome == "promoted" and not announced:
                announced = True
                note(f"Quick version {found.quick.version} is live; training goes on.")
            # Off a terminal, each change of words makes a line.
            words = activity(found) if sys.stderr.isatty() else found.stage or found.state
            show(words, found.progress)

        return client.wait(job, on_progress=on_progress)


def check_outcome(job: Job) -> None:
    if job.plan:
        note(job.plan.reason)
    for warning in job.warnings:
        note(warning.message)
    if job.state == "ready" and (made := job.full or job.quick):
        note(f"Promotion is paused: `everclass promote {made.version}` makes this version live.")
    if job.held:
        raise EverclassError("held", f"Job {job.id} is held. {job.error}")
    if job.state in ("failed", "rejected", "cancelled"):
        cause = f": {job.error.rstrip('.')}" if job.error else ""
        raise EverclassError(
            job.state,
            f"Job {job.id} {job.state}{cause}. Its images are kept; "
            f"`everclass retry {job.id}` tries again.",
        )
