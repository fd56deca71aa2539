"""Commands that look at a service and steer it."""

import json
from typing import Annotated

import typer

from everclass.client import Client
from everclass.commands.output import (
    AsJson,
    Url,
    accuracies_text,
    accuracy_text,
    print_json,
    print_table,
)
from everclass_core.api import ModelInfo
from everclass_core.records import Job

JobId = Annotated[int, typer.Argument(min=1, help="See `everclass jobs`.")]


def status(url: Url = None, as_json: AsJson = False) -> None:
    """Show the live version, its accuracy, the workers and the open jobs."""
    with Client(url) as client:
        found = client.status()
        model = client.model(found.live_version) if found.live_version else None
    if as_json:
        described = model.model_dump(mode="json") if model else None
        print(json.dumps(found.model_dump() | {"model": described}, indent=2))
        return
    if model is None:
        print("No model yet: `everclass upload FOLDER` or `everclass demo` makes the first.")
    else:
        print(f"Version {model.version} is live with {len(model.labels)} classes.")
        print(f"Accuracy: {accuracies_text(model.accuracy) or 'no held-out images yet'}.")
    if found.serving_version:
        print(f"Serving version {found.serving_version} on {found.provider}.")
    if found.load_error:
        print(found.load_error)
    print(f"Workers: {found.workers}. Open jobs: {found.open_jobs}.")


def jobs(url: Url = None, as_json: AsJson = False) -> None:
    """List the jobs, one for each batch."""
    with Client(url) as client:
        found = client.jobs()
    if as_json:
        print_json(found)
    else:
        _print_jobs(found)


def cancel(job: JobId, url: Url = None, as_json: AsJson = False) -> None:
    """Stop a job, and set its batch aside."""
    with Client(url) as client:
        _print_job(client.cancel(job), as_json)


def retry(job: JobId, url: Url = None, as_json: AsJson = False) -> None:
    """Learn a batch that was set aside."""
    with Client(url) as client:
        _print_job(client.retry(job), as_json)


def batches(url: Url = None, as_json: AsJson = False) -> None:
    """List the uploaded batches."""
    with Client(url) as client:
        found = client.batches()
    if as_json:
        print_json(found)
        return
    print_table(
        ("batch", "state", "split", "classes", "images", "held out", "duplicates", "skipped"),
        (
            (
                b.id,
                b.state,
                b.split,
                len(b.classes),
                b.accepted,
                b.held_out,
                b.duplicates,
                len(b.skipped),
            )
            for b in found
        ),
    )


def classes(url: Url = None, as_json: AsJson = False) -> None:
    """List the classes and how many images each has."""
    with Client(url) as client:
        found = client.classes()
    if as_json:
        print_json(found)
        return
    rows = ((each.id, each.label, each.images, "yes" if each.live else "no") for each in found)
    print_table(("id", "label", "images", "live"), rows)


def models(url: Url = None, as_json: AsJson = False) -> None:
    """List the versions with their accuracy on old and new classes."""
    with Client(url) as client:
        found = client.models()
    if as_json:
        print_json(found)
        return
    print_table(
        ("version", "state", "classes", "old", "new", "all"),
        (
            (
                model.version,
                "live" if model.live else "rejected" if model.rejected else "",
                len(model.labels),
                *map(accuracy_text, (model.accuracy.old, model.accuracy.new, model.accuracy.all)),
            )
            for model in found
        ),
    )


def promote(
    version: Annotated[int, typer.Argument(min=1, help="See `everclass models`.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Make a version live, without the gate."""
    with Client(url) as client:
        _print_live(client.promote(version), as_json)


def rollback(url: Url = None, as_json: AsJson = False) -> None:
    """Return to the version before the latest batch, and set that batch aside."""
    with Client(url) as client:
        _print_live(client.rollback(), as_json)


def _print_live(model: ModelInfo, as_json: bool) -> None:
    if as_json:
        print_json(model)
    else:
        print(f"Version {model.version} is live with {len(model.labels)} classes.")


def _print_job(job: Job, as_json: bool) -> None:
    if as_json:
        print_json(job)
    else:
        print(f"Job {job.id} is {job.state}.")


def _print_jobs(found: list[Job]) -> None:
    print_table(
        ("job", "batch", "state", "progress", "version", "notes"),
        (
            (
                job.id,
                job.batch,
                job.state,
                f"{job.progress:.0%} {job.stage}" if job.stage else None,
                job.full.version if job.full else None,
                " ".join(filter(None, [job.error, *job.warnings])),
            )
            for job in found
        ),
    )
