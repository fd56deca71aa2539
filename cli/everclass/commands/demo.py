"""`everclass demo`."""

import json
import math
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from everclass.client import Client
from everclass.commands.demo_discovery import discover, hold_back_traffic
from everclass.commands.output import AsJson, Url, accuracy_text, note, print_table, say
from everclass.commands.uploading import FollowLinks, files_to_send, send
from everclass.commands.waiting import check_outcome, follow
from everclass.demo_data import DemoClass, digit_classes, folder_classes
from everclass_core.api.answers import ModelInfo
from everclass_core.records.review import REVIEW_IS_OFF


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(
            exists=True,
            file_okay=False,
            help="Class folders, or train/ and test/ of them.",
            show_default="handwritten digits",
        ),
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="Increments after the first half.")] = 2,
    teach: Annotated[
        bool, typer.Option(help="Name the group that it finds; else that is left to you.")
    ] = True,
    follow_links: FollowLinks = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Feed a running service a data set in increments, and show old and new accuracy.

    With review on, the last class is not uploaded: the service finds it in its traffic.
    """
    with Client(url) as client:
        _warn_if_in_use(client)
        classes = (
            folder_classes(folder, files_to_send(folder, follow_links))
            if folder
            else digit_classes()
        )
        discovers = client.status().review_size > 0 and len(classes) > 2
        groups = _increments(list(classes)[: -1 if discovers else None], steps)
        traffic = hold_back_traffic(classes, [*classes][-1]) if discovers else []
        results = []
        for number, labels in enumerate(groups, start=1):
            note(f"Step {number} of {len(groups)}: {', '.join(labels)}")
            started = time.monotonic()
            model = _teach(client, [classes[label] for label in labels])
            results.append((model, round(time.monotonic() - started, 1)))
            old, new = accuracy_text(model.accuracy.old), accuracy_text(model.accuracy.new)
            note(f"Version {model.version} is live: old {old}, new {new}\n")
        discovery = None
        if discovers:
            started = time.monotonic()
            discovery = discover(client, classes, [*classes][-1], traffic, teach)
            if discovery.taught:
                results.append((client.model(), round(time.monotonic() - started, 1)))
        elif not client.status().review_size:
            note(f"The demo can also find a class in traffic. {REVIEW_IS_OFF}\n")
    if as_json:
        rows = [model.model_dump(mode="json") | {"seconds": seconds} for model, seconds in results]
        say(json.dumps({"steps": rows, "discovery": discovery and asdict(discovery)}, indent=2))
        return
    print_table(
        ("version", "classes", "old", "new", "all", "seconds"),
        (
            (
                model.version,
                len(model.labels),
                *map(accuracy_text, (model.accuracy.old, model.accuracy.new, model.accuracy.all)),
                seconds,
            )
            for model, seconds in results
        ),
    )


def _warn_if_in_use(client: Client) -> None:
    if version := client.status().live_version:
        note(f"This adds classes to a live model; `everclass promote {version}` undoes that.")
        if sys.stdin.isatty():
            typer.confirm("Go on?", abort=True, err=True)


def _increments(labels: list[str], steps: int) -> list[list[str]]:
    first = max(2, math.ceil(len(labels) / 2))
    size = max(1, math.ceil((len(labels) - first) / steps))
    return [labels[:first], *(labels[at : at + size] for at in range(first, len(labels), size))]


def _teach(client: Client, classes: list[DemoClass]) -> ModelInfo:
    # Test images go first, so that none of the training images is held out in their place.
    if test := {name: file for each in classes for name, file in each.test.items()}:
        send(client, test, None, "test")
    train = {name: file for each in classes for name, file in each.train.items()}
    check_outcome(follow(client, send(client, train, None, "train").job))
    return client.model()
