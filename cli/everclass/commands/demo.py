"""`everclass demo`."""

import itertools
import json
import math
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer

from everclass.client import Client
from everclass.commands.demo_discovery import discover, hold_back_traffic
from everclass.commands.output import AsJson, Url, accuracy_text, note, print_table, say
from everclass.commands.uploading import FollowLinks, files_to_send, send
from everclass.commands.waiting import check_outcome, follow
from everclass.demo_data import DemoClass, drawn_classes, folder_classes
from everclass_core.api.answers import ModelInfo
from everclass_core.records.review import REVIEW_IS_OFF

_PHOTOS_TRIED = 20


@dataclass(frozen=True)
class OnePhoto:
    label: str
    seconds: float  # until it was served
    right: int
    tried: int
    readiness: str


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(
            exists=True,
            file_okay=False,
            help="Class folders, or train/ and test/ of them.",
            show_default="drawn balls",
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
    """Teach a new classifier in increments, and then a class from one photo.

    With review on, one more class is not uploaded: the service finds it in its traffic.
    """
    with Client(url) as service:
        reviews = service.status().review_size > 0
        classes = (
            folder_classes(folder, files_to_send(folder, follow_links))
            if folder
            else drawn_classes()
        )
        name = _free_name(service)
        service.create_classifier(name)
        note(f"The demo runs in the new classifier {name!r}, and changes no other.\n")
        client = service.classifier(name)
    labels = list(classes)
    undiscovered = labels.pop() if reviews and len(labels) > 2 else None
    single = labels.pop() if len(labels) > 3 else None
    traffic = hold_back_traffic(classes, undiscovered) if undiscovered else []
    results, discovery, one_photo = [], None, None
    with client:
        for number, group in enumerate(groups := _increments(labels, steps), start=1):
            note(f"Step {number} of {len(groups)}: {', '.join(group)}")
            started = time.monotonic()
            model = _teach(client, [classes[label] for label in group])
            results.append((model, round(time.monotonic() - started, 1)))
            old, new = accuracy_text(model.accuracy.old), accuracy_text(model.accuracy.new)
            note(f"Version {model.version} is live: old {old}, new {new}\n")
        if undiscovered:
            started = time.monotonic()
            discovery = discover(client, classes, undiscovered, traffic, teach)
            if discovery.taught:
                results.append((client.model(), round(time.monotonic() - started, 1)))
        elif not reviews:
            note(f"The demo can also find a class in traffic. {REVIEW_IS_OFF}\n")
        if single:
            one_photo = _teach_from_one_photo(client, single, classes[single])
    note(f"See it at {client.url}/, and remove it with `everclass classifiers delete {name}`.\n")
    if as_json:
        rows = [model.model_dump(mode="json") | {"seconds": seconds} for model, seconds in results]
        acts = {"discovery": discovery, "one_photo": one_photo}
        told = {act: each and asdict(each) for act, each in acts.items()}
        say(json.dumps({"classifier": name, "steps": rows} | told, indent=2))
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


def _free_name(client: Client) -> str:
    taken = {each.name for each in client.classifiers()}
    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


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


def _teach_from_one_photo(client: Client, label: str, photos: DemoClass) -> OnePhoto:
    (name, photo), *rest = photos.train.items()
    others = [*photos.test.values(), *dict(rest).values()][:_PHOTOS_TRIED]
    note(f"Teaching {label!r} from one photo.")
    started = time.monotonic()
    job = send(client, {name: photo}, None, "train").job
    client.wait(job, quick=True)
    seconds = round(time.monotonic() - started, 1)
    check_outcome(follow(client, job))
    answers = [client.classify(each).predictions[0] for each in others]
    right = sum(each.label == label for each in answers)
    note(f"It was served in {seconds} s, and is the answer for {right} of {len(others)} others.\n")
    return OnePhoto(label, seconds, right, len(others), client.find_class(label).readiness.state)
