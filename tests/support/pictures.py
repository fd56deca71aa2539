"""Images and archives for tests."""

import functools
import io
import tarfile
import zipfile

import numpy as np
import pillow_heif
from PIL import Image

from everclass.demo_data import DemoClass

_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
COLOURS = {
    "red": (220, 20, 20),
    "green": (20, 220, 20),
    "blue": (20, 20, 220),
    "yellow": (220, 220, 20),
    "purple": (220, 20, 220),
}


@functools.cache
def digits():
    """Handwritten digits by Alpaydin and Kaynak (UCI, 1998), as scikit-learn ships them."""
    from sklearn.datasets import load_digits

    found, classes = load_digits(), {}
    for digit, label in enumerate(_DIGITS):
        files = [
            (
                f"{label}/{number}.png",
                encode(Image.fromarray((255 - ink * 255 / 16).astype("uint8"))),
            )
            for number, ink in enumerate(found.images[found.target == digit])
        ]
        # The set is ordered by writer, so its two ends are in different hands.
        classes[label] = DemoClass(dict(files[:30]), dict(files[-15:]))
    return classes


def encode(image, format="PNG", **options):
    data = io.BytesIO()
    if format == "HEIF":  # not through Pillow, where the product's own decoder must stay in charge
        pillow_heif.from_pillow(image).save(data, **options)
    else:
        image.save(data, format, **options)
    return data.getvalue()


def noise(seed, format="PNG", size=32):
    pixels = np.random.default_rng(seed).integers(0, 256, (size, size, 3), dtype=np.uint8)
    return encode(Image.fromarray(pixels), format)


def swatch(colour):
    return encode(Image.new("RGB", (16, 16), COLOURS[colour]))


def shades(colour, numbers):
    """Near a colour, and each a different file."""
    images = []
    for number in numbers:
        random = np.random.default_rng([*COLOURS[colour], number])
        pixels = random.normal(random.normal(COLOURS[colour], 8), 4, (8, 8, 3)).clip(0, 255)
        images.append(encode(Image.fromarray(pixels.astype(np.uint8))))
    return images


def training_digits(*labels, part=slice(20)):
    return dict(item for label in labels for item in list(digits()[label].train.items())[part])


def unseen_digits(*labels):
    return {name: data for label in labels for name, data in digits()[label].test.items()}


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(files, mode="w"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def photos(label, numbers, colour=None):
    """Shades of a colour, as the files of an upload."""
    images = zip(numbers, shades(colour or label, numbers), strict=True)
    return {f"{label}/{colour or label}-{number}.png": data for number, data in images}
