"""Lays out two small data sets from domains that are unlike the backbone's photos.

Usage: python benchmarks/other_domains.py HANDS SPEECH OUT
HANDS is a checkout of github.com/ardamavi/Sign-Language-Digits-Dataset (Mavi and Dikle,
Apache-2.0), and SPEECH one of github.com/Jakobovski/free-spoken-digit-dataset (Jackson and others,
CC BY-SA 4.0). OUT gets hands/ and speech/, each with train/ and test/ of ten class folders.
"""

import argparse
import shutil
import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

TRAINING_IMAGES, TEST_IMAGES = 50, 30
TEST_TAKES = 5  # the speech set's own split: each speaker's first five takes of a digit
WINDOW, HOP, DECIBELS, SIDE = 256, 32, 80, 128

Splits = dict[str, list[Path]]


def hand_photos(source: Path, digit: int) -> Splits:
    """The set has no split. Its numbers run student by student, so take its two ends."""
    photos = sorted((source / "Dataset" / str(digit)).glob("*.JPG"))
    return {"train": photos[:TRAINING_IMAGES], "test": photos[-TEST_IMAGES:]}


def recordings(source: Path, digit: int) -> Splits:
    def take(file: Path) -> int:
        return int(file.stem.rpartition("_")[2])

    files = sorted(sorted((source / "recordings").glob(f"{digit}_*.wav")), key=take)
    return {
        "train": [file for file in files if take(file) >= TEST_TAKES][:TRAINING_IMAGES],
        "test": [file for file in files if take(file) < TEST_TAKES][:TEST_IMAGES],
    }


def copy_photo(file: Path, folder: Path) -> None:
    shutil.copy(file, folder / f"{file.stem}.jpg")


def draw_spectrogram(file: Path, folder: Path) -> None:
    with wave.open(str(file)) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2")
    frames = sliding_window_view(samples, WINDOW)[::HOP] * np.hanning(WINDOW)
    level = 20 * np.log10(np.abs(np.fft.rfft(frames)) + 1e-6)
    grey = 255 * np.clip(1 + (level - level.max()) / DECIBELS, 0, 1)
    picture = Image.fromarray(grey.T[::-1].astype(np.uint8))
    picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR).save(folder / f"{file.stem}.png")


def lay_out(
    source: Path,
    out: Path,
    choose: Callable[[Path, int], Splits],
    write: Callable[[Path, Path], None],
) -> None:
    for digit in range(10):
        splits = choose(source, digit)
        if len({*splits["train"], *splits["test"]}) != TRAINING_IMAGES + TEST_IMAGES:
            raise SystemExit(f"{source} has too few files of the digit {digit}: see --help.")
        for split, files in splits.items():
            (folder := out / split / f"{out.name}-{digit}").mkdir(parents=True)
            for file in files:
                write(file, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("hands", "speech", "out"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    lay_out(arguments.hands, arguments.out / "hands", hand_photos, copy_photo)
    lay_out(arguments.speech, arguments.out / "speech", recordings, draw_spectrogram)


if __name__ == "__main__":
    main()
