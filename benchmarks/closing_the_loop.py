"""Discovery, a promise of precision and suspect labels, through a service of its own.

Usage: python -m benchmarks.closing_the_loop DATA [--draws 0 1 2] [--recipe default]
DATA holds train/ and test/ of class folders. Each draw takes other classes as known and as unseen.
"""

import argparse
import hashlib
import random
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from benchmarks.performance.instance import Instance
from benchmarks.performance.plan import print_table
from everclass import Client
from everclass_core.api.answers import Prediction
from everclass_core.imaging.folders import class_folders

KNOWN, UNSEEN, GROUPS, PURITY = 41, 8, 16, 0.8
PRECISION, WRONG_SHARE = 0.99, 0.05
PATIENCE = 900

Photos = Mapping[Path, str]


def image_id(photo: Path) -> str:
    return hashlib.sha256(photo.read_bytes()).hexdigest()


def as_upload(photos: Photos) -> dict[str, Path]:
    return {f"{label}/{photo.name}": photo for photo, label in photos.items()}


def classify(client: Client, photos: Photos) -> dict[Path, Prediction]:
    answers = zip(photos, client.classify_files(list(photos)), strict=True)
    return {photo: answer[1] for photo, answer in answers if isinstance(answer, tuple)}


def discovery(client: Client, unseen: Photos) -> dict[str, object]:
    """The known classes' photos have just been classified."""
    time.sleep(2)
    false_alarms = sum(each.likely_new for each in client.groups(wait=PATIENCE))
    classify(client, unseen)
    time.sleep(2)
    groups, labels = client.groups(wait=PATIENCE), {image_id(p): name for p, name in unseen.items()}
    led, new, new_and_unseen = set(), 0, 0
    for rank, group in enumerate(groups):
        counts = Counter(labels[each] for each in group.images if each in labels)
        if rank < GROUPS:
            led.update(name for name, n in counts.items() if n >= PURITY * len(group.images))
        new += group.likely_new
        new_and_unseen += group.likely_new and 2 * counts.total() > len(group.images)
    return {
        f"unseen classes that lead a pure group, of {UNSEEN}": len(led),
        "groups called new; mostly unseen among them": f"{new}; {new_and_unseen}",
        "groups called new with no unseen class in the traffic": false_alarms,
    }


def threshold(client: Client, test: Photos, draw: random.Random) -> dict[str, object]:
    half = set(draw.sample(list(test), len(test) // 2))
    batch = client.upload(as_upload({p: test[p] for p in test if p in half}), split="test")
    client.wait(batch.job)
    promise = client.set_threshold(PRECISION).promise
    assert promise is not None
    answers = classify(client, {photo: test[photo] for photo in test if photo not in half})
    right = [each.label == test[photo] for photo, each in answers.items() if each.accepted]
    client.set_threshold(None)
    client.withdraw(batch.id)
    return {
        "the promise": promise.verdict,
        "precision on the other half": f"{sum(right) / max(1, len(right)):.1%} of {len(right)}",
        "coverage there": f"{len(right) / len(answers):.1%} of {len(answers)}",
    }


def suspects(client: Client, wrong: Photos) -> str:
    """The photos are not in use. They come under their wrong labels, and are withdrawn again."""
    batch, ids = client.upload(as_upload(wrong)), set(map(image_id, wrong))
    first = client.suspects(wait=PATIENCE)[: 2 * len(ids)]
    warned = any(each.code == "many_suspects" for each in client.job(batch.job).warnings)
    client.withdraw(batch.id)
    found = sum(each.id in ids for each in first)
    return f"{found / len(ids):.1%} of {len(ids)}" + ("" if warned else ", no warning")


def most_similar(test: Photos, answers: Mapping[Path, Prediction]) -> dict[str, str]:
    """For each class, the other one that its photos get the most confidence for."""
    votes: dict[str, Counter[str]] = {label: Counter() for label in test.values()}
    for photo, answer in answers.items():
        votes[test[photo]].update(
            {g.label: g.confidence for g in answer.top if g.label != test[photo]}
        )
    return {label: each.most_common(1)[0][0] for label, each in votes.items()}


def measure(data: Path, recipe: str, seed: int, folder: Path) -> dict[str, object]:
    draw = random.Random(seed)
    splits = {split: class_folders(data / split) for split in ("train", "test")}
    names = draw.sample(sorted(splits["train"]), KNOWN + UNSEEN)

    def photos(split: str, labels: list[str]) -> dict[Path, str]:
        return {photo: label for label in labels for photo in splits[split][label]}

    known = names[:KNOWN]
    train, test, others = (
        photos("train", known),
        photos("test", known),
        photos("test", names[KNOWN:]),
    )
    unseen = {
        photo: others[photo]
        for photo in draw.sample(list(others), min(len(others), len(test) // 9))
    }
    with Instance(folder, recipe, review_size=2000) as ours:
        client = ours.client
        ours.learn(as_upload(train))
        listed = f"{len(client.suspects(wait=PATIENCE))} of {len(train)}"
        figures: dict[str, object] = {"suspects among the true labels": listed}
        answers = classify(client, test)
        figures |= discovery(client, unseen) | threshold(client, test, draw)
        changed, similar = (
            draw.sample(list(train), round(WRONG_SHARE * len(train))),
            most_similar(test, answers),
        )
        for digest in set(map(image_id, changed)):
            client.delete_image(digest)
        at_random = {p: draw.choice([k for k in known if k != train[p]]) for p in changed}
        figures["random changes found"] = suspects(client, at_random)
        figures["changes to the most similar class found"] = suspects(
            client, {p: similar[train[p]] for p in changed}
        )
    print(f"draw {seed}: {figures}", flush=True)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--recipe", default="default")
    arguments = parser.parse_args()
    columns = []
    for seed in arguments.draws:
        with tempfile.TemporaryDirectory(prefix="everclass-loop-") as folder:
            columns.append(measure(arguments.data, arguments.recipe, seed, Path(folder)))
    rows = ([name, *(each[name] for each in columns)] for name in columns[0])
    print_table("Closing the loop", ["", *(f"draw {each}" for each in arguments.draws)], rows)


if __name__ == "__main__":
    main()
