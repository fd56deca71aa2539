"""Calibration, `unknown` and look-alike warnings, on a running service that knows some classes.

Usage: python benchmarks/confidence.py DATA/test UNRELATED_FOLDER... [--url URL]
The service must have seen none of these images. What this uploads, it withdraws.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from everclass import Client
from everclass_core.api.answers import Prediction
from everclass_core.imaging.folders import class_folders, files_under

BINS, PHOTOS_IN_A_TRIAL = 15, 20


def classify(client: Client, photos: list[Path]) -> list[Prediction]:
    parts = (photos[start : start + 64] for start in range(0, len(photos), 64))
    return [each for part in parts for each in client.classify(*part, top_k=1000).predictions]


def calibration_error(confidences: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum((confidences * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, weights=confidences - right)).sum() / len(right))


def report_calibration(answers: list[Prediction], truth: list[str], temperature: float) -> None:
    right = np.array([each.label == label for each, label in zip(answers, truth, strict=True)])
    served = np.array([[guess.confidence for guess in each.top] for each in answers])
    raw = served**temperature / (served**temperature).sum(axis=1, keepdims=True)
    print(f"accuracy {right.mean():.1%} of {len(right)}, temperature {temperature:.2f}")
    for name, rows in (("calibrated", served), ("uncalibrated", raw)):
        error = calibration_error(rows[:, 0], right)
        print(f"{name}: mean confidence {rows[:, 0].mean():.1%}, calibration error {error:.1%}")


def report_unknown(name: str, known: list[Prediction], others: list[Prediction]) -> None:
    is_known = [True] * len(known) + [False] * len(others)
    area = roc_auc_score(is_known, [each.familiarity for each in known + others])
    flagged = np.mean([each.unknown for each in others])
    print(f"{name}: {flagged:.1%} of {len(others)} flagged, AUROC {area:.3f}", flush=True)


def report_look_alikes(client: Client, test: dict[str, list[Path]], known: list[str]) -> None:
    """Every class goes up under a new name. Each is compared with the live version alone."""
    photos = {
        f"new {label}/{photo.name}": photo
        for label, own in test.items()
        for photo in own[:PHOTOS_IN_A_TRIAL]
    }
    client.pause()
    batch = client.upload(photos)
    while client.job(batch.job).quick is None:
        time.sleep(1)
    client.withdraw(batch.id)
    found = {
        each.label[4:]: each.looks_like for each in client.job(batch.job).warnings if each.label
    }
    client.resume()
    hits = sum(found.get(label) == label for label in known)
    misnamed = sum(found.get(label, label) != label for label in known)
    alarms = {label: like for label, like in found.items() if label not in known}
    print(f"look-alikes: {hits} of {len(known)} found, {misnamed} with the wrong class named")
    print(f"false alarms: {len(alarms)} of {len(test) - len(known)}: {alarms}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", type=Path)
    parser.add_argument("unrelated", type=Path, nargs="+")
    parser.add_argument("--url")
    arguments = parser.parse_args()
    test = class_folders(arguments.test)
    with Client(arguments.url) as client:
        model = client.model()
        print(f"version {model.version}, {len(model.labels)} classes, {model.accuracy.all}")
        pairs = [(label, photo) for label in model.labels for photo in test.get(label, [])]
        known = classify(client, [photo for _, photo in pairs])
        report_calibration(known, [label for label, _ in pairs], model.calibration.temperature)
        print(f"known classes: {np.mean([each.unknown for each in known]):.1%} flagged")
        others = [photo for label in test if label not in model.labels for photo in test[label]]
        report_unknown("other classes", known, classify(client, others))
        for folder in arguments.unrelated:
            report_unknown(folder.name, known, classify(client, files_under(folder)))
        report_look_alikes(client, test, model.labels)


if __name__ == "__main__":
    main()
