"""How soon a new class is served, on an idle machine and while a phase trains.

Usage: python benchmarks/quick_versions.py DATA [--rounds 3] [--url URL]
Needs a service that runs recipes/always-train.toml, and lacks some classes of DATA/train.
It withdraws what it uploads.
"""

import argparse
import time
from pathlib import Path

from everclass import Client
from everclass_core.imaging.folders import class_folders
from everclass_core.records.catalog import Batch

PHOTOS = 20


def teach(client: Client, label: str, photos: list[Path]) -> tuple[Batch, float]:
    """Seconds from the upload's answer to an answer of `classify` that knows the class."""
    batch = client.upload({f"{label}/{photo.name}": photo for photo in photos})
    answered = time.monotonic()
    client.wait(batch.job, quick=True)
    guesses = client.classify(photos[0], top_k=100_000).predictions[0].top
    if label not in {guess.label for guess in guesses}:
        raise SystemExit(f"{label} is not served: {client.job(batch.job)}")
    return batch, time.monotonic() - answered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--url")
    arguments = parser.parse_args()
    with Client(arguments.url) as client:
        known = set(client.model().labels)
        unseen = iter(
            (label, photos[:PHOTOS])
            for label, photos in class_folders(arguments.data / "train").items()
            if label not in known and len(photos) >= PHOTOS
        )
        for _ in range(arguments.rounds):
            label, photos = next(unseen)
            started = time.monotonic()
            client.classify(*photos)
            floor = time.monotonic() - started
            first, idle = teach(client, label, photos)
            while (job := client.job(first.job)).stage != "training":
                if job.finished_at:
                    raise SystemExit("No phase ran: start the service with always-train.toml.")
                time.sleep(0.5)
            second, busy = teach(client, *next(unseen))
            if client.job(first.job).state != "running":
                raise SystemExit("The phase ended too soon: use a model with more classes.")
            print(
                f"idle {idle:.1f} s, during a phase {busy:.1f} s: {idle / floor:.1f} and "
                f"{busy / floor:.1f} times the {floor:.1f} s that classifying the photos takes",
                flush=True,
            )
            client.withdraw(second.id)
            client.withdraw(first.id)
            time.sleep(5)  # for the worker to score what is live again


if __name__ == "__main__":
    main()
