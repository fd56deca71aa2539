"""What a part is given, and how it reports."""

import io
import os
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from everclass_core.imaging.folders import class_folders
from everclass_core.process.telemetry import disable_telemetry

_TILE = 348  # the side of a grocery photo


@dataclass(frozen=True)
class Plan:
    data: Path
    scratch: Path
    rounds: int
    seconds: float
    recipes: list[str] | None
    models: Path | None = None  # where learned models are kept from run to run
    bentoml: bool = False
    clients: Sequence[int] | None = None  # in place of the part's own numbers
    release: Path | None = None  # an earlier release's source
    device: str = "cpu"

    @property
    def order(self) -> list[str]:
        return (self.data / "class-order.txt").read_text().splitlines()

    def training_photos(self, labels: Iterable[str]) -> dict[str, Path]:
        train = class_folders(self.data / "train")
        return {f"{label}/{photo.name}": photo for label in labels for photo in train[label]}

    def some_photos(self, labels: Iterable[str], count: int) -> dict[str, Path]:
        """The first `count` training photos of each class."""
        each = (list(self.training_photos([label]).items()) for label in labels)
        return dict(photo for photos in each for photo in photos[:count])

    def photos(self, count: int = 64) -> list[bytes]:
        return [photo.read_bytes() for photo in random.Random(0).sample(self._all(), count)]

    def large_photos(self, count: int = 8) -> list[bytes]:
        """12 megapixels, tiled from real photos: enlarging one would leave little to decode."""
        draw, photos, made = random.Random(0), self._all(), []
        for _ in range(count):
            sheet, jpeg = Image.new("RGB", (4000, 3000)), io.BytesIO()
            for top in range(0, sheet.height, _TILE):
                for left in range(0, sheet.width, _TILE):
                    with Image.open(draw.choice(photos)) as tile:
                        sheet.paste(tile, (left, top))
            sheet.save(jpeg, "JPEG", quality=90)
            made.append(jpeg.getvalue())
        return made

    def _all(self) -> list[Path]:
        return [photo for each in class_folders(self.data / "train").values() for photo in each]


def use_defaults(device: str) -> None:
    """Clears the settings: the defaults are what is measured, and no other instance is touched."""
    for name in [name for name in os.environ if name.startswith("EVERCLASS_")]:
        del os.environ[name]
    os.environ["EVERCLASS_DEVICE"] = device
    disable_telemetry()


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    print(f"\n{title}\n", lines[0], "|---" * len(header) + "|", *lines[1:], sep="\n", flush=True)
