"""Commands that send images."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from everclass.client import Client
from everclass.commands.output import (
    AsJson,
    Url,
    accuracies_text,
    activity,
    note,
    print_table,
    progress_bar,
    report,
)
from everclass.packing import Source
from everclass_core.errors import EverclassError
from everclass_core.folders import files_under
from everclass_core.records import Batch, Job, Split

_IMAGES_PER_REQUEST = 16


def upload(
    path: Annotated[
        Path, typer.Argument(exists=True, help="Class folders, a zip or tar of them, or an image.")
    ],
    label: Annotated[str | None, typer.Option(help="One label for every image.")] = None,
    split: Annotated[Split, typer.Option(help="Test images only score the model.")] = "train",
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the job's end.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Upload labelled images. They are learned with no further call."""
    with Client(url) as client:
        batch = send(client, path, label, split)
        if not as_json:
            print(
                f"Batch {batch.id}, job {batch.job}: {batch.accepted} images of "
                f"{len(batch.classes)} classes accepted, {batch.duplicates} duplicates, "
                f"{len(batch.skipped)} skipped.",
                flush=True,
            )
        job = follow(client, batch.job) if wait else None
        if as_json:
            result = {"result": job.model_dump(mode="json")} if job else {}
            print(json.dumps(batch.model_dump(mode="json") | result, indent=2))
        if job:
            check_outcome(job)
        if job and job.state == "succeeded" and not as_json and client.status().live_version:
            model = client.model()
            accuracy = accuracies_text(model.accuracy) or "no held-out images yet"
            print(f"Version {model.version} is live with {len(model.labels)} classes: {accuracy}.")


def classify(
    images: Annotated[list[Path], typer.Argument(exists=True, help="Images, or folders of them.")],
    top_k: Annotated[int, typer.Option(min=1, help="Labels to give for each image.")] = 5,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Print each image's label and confidence."""
    files = [file for path in images for file in (files_under(path) if path.is_dir() else [path])]
    if not files:
        raise EverclassError("no_image", f"There are no files in {images[0]}: name some images.")
    with Client(url) as client:
        answers = [
            client.classify(*files[start : start + _IMAGES_PER_REQUEST], top_k=top_k)
            for start in range(0, len(files), _IMAGES_PER_REQUEST)
        ]
    # A swap may fall between two requests, so each prediction names its own version.
    named = [(each, answer.model_version) for answer in answers for each in answer.predictions]
    if as_json:
        predictions = [each.model_dump() | {"model_version": version} for each, version in named]
        print(json.dumps({"model_version": named[-1][1], "predictions": predictions}, indent=2))
        return
    rows = []
    for each, version in named:
        others = ", ".join(f"{guess.label} {guess.confidence:.1%}" for guess in each.top[1:])
        label = f"unknown (nearest: {each.label})" if each.unknown else each.label
        rows.append((each.name, label, f"{each.confidence:.1%}", others, version))
    print_table(("image", "label", "confidence", "next", "version"), rows)


def feedback(
    image: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    label: Annotated[str, typer.Argument(help="Its true label, of a known class.")],
    learn: Annotated[bool, typer.Option(help="Also keep it, to be learned in a group.")] = True,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Score the live version on one labelled image."""
    with Client(url) as client:
        found = client.feedback(image, label, learn=learn)
    answer = "was right" if found.correct else f"said {found.prediction.label!r}"
    fate = f"Kept in batch {found.batch}" if found.batch else f"Not kept ({found.not_stored})"
    report(found, as_json, f"Version {found.model_version} {answer}. {fate}.")


def send(
    client: Client, source: Path | Mapping[str, Source], label: str | None, split: Split
) -> Batch:
    with progress_bar() as show:

        def on_progress(sent: int, size: int) -> None:
            show("uploading" if sent < size else "checking the images", sent / size)

        batch = client.upload(source, label=label, split=split, on_progress=on_progress)
    for skipped in batch.skipped:
        note(f"skipped {skipped.name}: {skipped.reason}")
    return batch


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
    for warning in job.warnings:
        note(warning.message)
    if job.state == "ready" and (made := job.full or job.quick):
        note(f"Promotion is paused: `everclass promote {made.version}` makes this version live.")
    if job.state in ("failed", "rejected", "cancelled"):
        cause = f": {job.error.rstrip('.')}" if job.error else ""
        raise EverclassError(
            job.state,
            f"Job {job.id} {job.state}{cause}. Its images are kept; "
            f"`everclass retry {job.id}` tries again.",
        )
