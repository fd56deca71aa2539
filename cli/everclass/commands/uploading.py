"""`everclass upload`."""

import json
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from everclass.client import Client
from everclass.commands.output import (
    AsJson,
    Url,
    accuracies_text,
    note,
    print_json,
    print_table,
    progress_bar,
    say,
    say_classes,
)
from everclass.commands.waiting import check_outcome, follow
from everclass.packing import Source
from everclass_core.api.receipts import Receipt
from everclass_core.errors import EverclassError
from everclass_core.imaging.folders import files_under, leaves
from everclass_core.records.catalog import Split

_SKIPS_SHOWN = 100
_OPTION = re.compile(
    r"`(label|split|label_column|labels_from|encoding|literal_labels|follow_links)"
    r"(?:=true|=([^`]*))?`"
)

FollowLinks = Annotated[
    bool, typer.Option("--follow-links", help="Also send what links out of the folder point to.")
]
LiteralLabels = Annotated[
    bool, typer.Option("--literal-labels", help="Take labels such as NA, -1 and a|b for classes.")
]


def upload(
    path: Annotated[
        Path,
        typer.Argument(exists=True, help="A folder, zip or tar of labelled images, or an image."),
    ],
    label: Annotated[str | None, typer.Option(help="One label for every image.")] = None,
    split: Annotated[Split | None, typer.Option(help="Test images only score the model.")] = None,
    label_column: Annotated[
        str | None, typer.Option(help="The heading, or the number from 1, of the column of labels.")
    ] = None,
    labels_from: Annotated[
        str | None, typer.Option(help="folder, top-folder, path, name, or a label file's name.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(help="Of names and label files that are not Unicode, such as gbk.")
    ] = None,
    literal_labels: LiteralLabels = False,
    follow_links: FollowLinks = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show how the upload is read.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the job's end.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Upload labelled images. They are learned with no further call."""
    with Client(url) as client:
        reading = {"label_column": label_column, "labels_from": labels_from, "encoding": encoding}
        flags = {"literal_labels": literal_labels, "follow_links": follow_links, "dry_run": dry_run}
        batch = send(client, path, label, split, **reading, **flags)
        if not as_json:
            _print_receipt(batch)
        if batch.dry_run:
            if as_json:
                print_json(batch)
            return
        job = follow(client, batch.job) if wait else None
        if as_json:
            result = {"result": job.model_dump(mode="json")} if job else {}
            say(json.dumps(batch.model_dump(mode="json") | result, indent=2))
        if job:
            check_outcome(job)
        else:
            for warning in client.job(batch.job).warnings:
                note(warning.message)
        if job and job.state == "succeeded" and not as_json and client.status().live_version:
            model = client.model()
            accuracy = accuracies_text(model.accuracy) or "no held-out images yet"
            say(f"Version {model.version} is live with {len(model.labels)} classes: {accuracy}.")
            say_classes("In no accuracy", client.status().unscored_classes)


def files_to_send(folder: Path, follow_links: bool) -> list[Path]:
    """The files under a folder. Each link that leaves it is named and left out, unless followed."""
    if follow_links:
        return files_under(folder)
    found = {
        x: leaves(folder, x) for x in files_under(folder, except_links=partial(leaves, folder))
    }
    for link in filter(found.get, found):
        note(f"skipped {link}: it is a link that leaves {folder}: see `--follow-links`")
    return [path for path, is_outside in found.items() if not is_outside]


def send(
    client: Client,
    source: Path | Mapping[str, Source],
    label: str | None,
    split: Split | None,
    **options: Any,
) -> Receipt:
    with progress_bar() as show:

        def on_progress(sent: int, size: int) -> None:
            show("uploading" if sent < size else "checking the images", sent / size)

        try:
            batch = client.upload(
                source, label=label, split=split, on_progress=on_progress, **options
            )
        except EverclassError as error:
            error.message = with_flags(error.message)
            raise
    for skipped in batch.skipped[:_SKIPS_SHOWN]:
        note(f"skipped {skipped.name}: {with_flags(skipped.reason)}")
    if len(batch.skipped) > _SKIPS_SHOWN:
        note(f"skipped {len(batch.skipped) - _SKIPS_SHOWN} more, which --json lists")
    for warning in batch.warnings:
        note(f"warning: {with_flags(warning.message)}")
    return batch


def _print_receipt(batch: Receipt) -> None:
    counts = (
        f"{batch.accepted} images of {len(batch.classes)} class{'es' * (len(batch.classes) != 1)} "
        f"{'would be ' * batch.dry_run}accepted, {batch.duplicates} duplicates, "
        f"{len(batch.skipped)} skipped."
    )
    title = "Dry run, nothing stored" if batch.dry_run else f"Batch {batch.id}, job {batch.job}"
    say("\n".join([f"{title}: {counts}", *(each.describe() for each in batch.sources)]))
    print_table(("class", "train", "test"), ((x.label, x.train, x.test) for x in batch.found))


def with_flags(message: str) -> str:
    """The service names its parameters, which are flags here."""

    def flag(found: re.Match[str]) -> str:
        return f"`--{' '.join(filter(None, (found[1].replace('_', '-'), found[2])))}`"

    return _OPTION.sub(flag, message)
