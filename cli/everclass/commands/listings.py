"""Commands that show a service's state."""

import json
from datetime import datetime
from typing import Annotated

import typer

from everclass.client import Client
from everclass.commands.output import (
    AsJson,
    Url,
    accuracies_text,
    accuracy_text,
    activity,
    print_json,
    print_table,
    say,
    say_classes,
)
from everclass_core.records.jobs import Job
from everclass_core.records.log import LogEntry


def status(url: Url = None, as_json: AsJson = False) -> None:
    """Show the live version, its accuracy, the workers and the open jobs."""
    with Client(url) as client:
        found = client.status()
        model = client.model(found.live_version) if found.live_version else None
    if as_json:
        described = model.model_dump(mode="json") if model else None
        say(json.dumps(found.model_dump() | {"model": described}, indent=2))
        return
    if model is None:
        say("No model yet: `everclass upload FOLDER` makes the first. Or try `everclass demo`.")
    else:
        say(f"Version {model.version} is live with {len(model.labels)} classes.")
        say(f"Accuracy: {accuracies_text(model.accuracy) or 'no held-out images yet'}.")
        if promise := model.calibration.promise:
            say(promise.message)
        if feedback := accuracies_text(model.feedback):
            say(f"On feedback: {feedback}.")
    say_classes("Weak", found.weak_classes)
    say_classes("Unproven", found.unproven_classes)
    say_classes("In no accuracy", found.unscored_classes)
    if found.weak_classes or found.unproven_classes:
        say("`everclass classes` says why, and `everclass review candidates LABEL` finds photos.")
    if found.paused:
        say("Paused: new versions wait for `everclass promote` or `everclass resume`.")
    if found.pending:
        work = "refit its head" if found.pending == "refit" else "score it again"
        say(f"The catalog has changed: a worker is to {work}.")
    if found.serving_version:
        say(f"Serving version {found.serving_version} on {found.provider}.")
    if found.precision:
        where = f", with {found.engine} on {found.processor or 'a GPU'}"
        say(f"Precision: {found.precision}{where}. {found.precision_reason}")
    if found.load_error:
        say(found.load_error)
    say(f"Workers: {found.workers}. Open jobs: {found.open_jobs}.")


def jobs(url: Url = None, as_json: AsJson = False) -> None:
    """List the jobs, one for each batch and each rebuild."""
    with Client(url) as client:
        found = client.jobs()
    if as_json:
        print_json(found)
    else:
        _print_jobs(found)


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


def models(url: Url = None, as_json: AsJson = False) -> None:
    """List the versions with their accuracy on old and new classes."""
    with Client(url) as client:
        found = client.models()
    if as_json:
        print_json(found)
        return
    print_table(
        ("version", "kind", "state", "classes", "old", "new", "all"),
        (
            (
                model.version,
                model.kind,
                next(
                    (name for name in ("live", "rejected", "retired") if getattr(model, name)), ""
                ),
                len(model.labels),
                *map(accuracy_text, (model.accuracy.old, model.accuracy.new, model.accuracy.all)),
            )
            for model in found
        ),
    )


def log(
    key: Annotated[str | None, typer.Option(help="Only what this key did.")] = None,
    action: Annotated[str | None, typer.Option(help="Such as feedback or rename.")] = None,
    actor: Annotated[str | None, typer.Option(help="A part of who did it.")] = None,
    image: Annotated[str | None, typer.Option(help="An image's id, or its start.")] = None,
    since: Annotated[datetime | None, typer.Option(help="In local time.")] = None,
    until: datetime | None = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List who did what."""
    with Client(url) as client:
        found = client.log(
            key=key, action=action, actor=actor, image=image, since=since, until=until
        )
    if as_json:
        print_json(found)
        return
    print_table(
        ("time", "who", "key", "did", "what", "changed"),
        (
            (f"{e.at.astimezone():%F %T}", e.actor, e.key, e.action, e.detail, _changes(e))
            for e in found
        ),
    )


def _changes(entry: LogEntry) -> str:
    new = ({"live_version": entry.version} if entry.version else {}) | entry.new
    return "; ".join(
        f"{name}: {entry.old.get(name)!r} to {new.get(name)!r}"
        if name in entry.old
        else f"{name}: {new[name]!r}"
        for name in entry.old | new
    )


def _notes(job: Job) -> str:
    plan = job.plan.reason if job.plan else None
    return " ".join(filter(None, [job.error, plan, *(each.message for each in job.warnings)]))


def _print_jobs(found: list[Job]) -> None:
    print_table(
        ("job", "batch", "state", "progress", "quick", "full", "notes"),
        (
            (
                job.id,
                job.batch or "rebuild",
                job.state,
                f"{job.progress:.0%} {activity(job)}" if job.stage else None,
                *(
                    f"{it.version or ''} {it.outcome}".strip() if it else None
                    for it in (job.quick, job.full)
                ),
                _notes(job),
            )
            for job in found
        ),
    )
