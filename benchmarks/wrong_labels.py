"""How many batches with swapped or shifted labels are held, and how many honest ones.

    python benchmarks/wrong_labels.py GROCERY SIGNS --split test --folder embeddings

The live version is `default` after a first phase on 20 photos of each class, with no test photos.
Batches are drawn from another split. The first run trains and embeds; later ones take seconds.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from trained_tops import SCENES, TWINS, TrainedTop

from everclass_training.learning.analysis.swapped_labels import KnownPhotos, LabelledPoints
from everclass_training.learning.heads.discriminant import Discriminant
from everclass_training.recipes.recipe import load_recipe

BATCHES = 100  # of each kind, for each top
FEWEST = 5  # photos of a class in a batch
WRONG = ("swapped", "shifted", "one class")
HONEST = ("plain", "mistakes", "twins", "new scene")


class Batches:
    """Draws batches of each kind for one live version."""

    def __init__(self, top: TrainedTop, split: str) -> None:
        self.random = np.random.default_rng(0)
        self.known = LabelledPoints(*top.points("train"))
        self.photos = LabelledPoints(*top.points(split))
        self.scenes = [LabelledPoints(*top.points(split, scene)) for scene in SCENES]
        self.twins = [at for at, name in enumerate(top.classes) if name in TWINS[top.data.name]]
        spec = load_recipe("default").head
        self.head = Discriminant.fit(*self.known, top.size, spec.shrinkage, spec.scale).head()

    def draw(self, kind: str) -> LabelledPoints:
        kinds: dict[str, Callable[[], LabelledPoints]] = {
            "swapped": lambda: self.rotated(self.classes(2, 6), 2),
            "shifted": lambda: self.rotated(classes := self.classes(3, 41), len(classes)),
            "one class": self.one_class,
            "plain": lambda: self.some(self.photos, self.classes(1, 41)),
            "mistakes": self.mistakes,
            "twins": lambda: self.some(self.photos, self.pick(np.array(self.twins), 1, 2)),
            "new scene": self.new_scene,
        }
        return kinds[kind]()

    def pick(self, among: np.ndarray, fewest: int, most: int) -> np.ndarray:
        most = min(most, len(among))
        return self.random.permutation(among)[: self.random.integers(min(fewest, most), most + 1)]

    def classes(self, fewest: int, most: int) -> np.ndarray:
        """None, if the split has too few with enough photos."""
        (enough,) = np.nonzero(np.bincount(self.photos.classes) >= FEWEST)
        return self.pick(enough if len(enough) >= fewest else enough[:0], fewest, most)

    def some(self, photos: LabelledPoints, classes: np.ndarray) -> LabelledPoints:
        drawn = [self.pick(np.flatnonzero(photos.classes == each), FEWEST, 50) for each in classes]
        return photos.take(np.concatenate([np.empty(0, int), *drawn]))

    def rotated(self, classes: np.ndarray, moved: int) -> LabelledPoints:
        """The first `moved` classes each bear the next one's label."""
        labels = np.arange(self.known.classes.max() + 1)
        labels[classes[:moved]] = np.roll(classes[:moved], 1)
        points, truth = self.some(self.photos, classes)
        return LabelledPoints(points, labels[truth])

    def one_class(self) -> LabelledPoints:
        points, truth = self.some(self.photos, self.classes(1, 1))
        size = self.known.classes.max() + 1
        return LabelledPoints(points, (truth + self.random.integers(1, size)) % size)

    def mistakes(self) -> LabelledPoints:
        """All that the live version gets wrong among some classes, under the true labels.

        Half of these batches include its mistakes in the new scenes, and so are larger.
        """
        sources = [self.photos, *self.scenes * int(self.random.integers(2))]
        points, truth = photos = LabelledPoints(*map(np.concatenate, zip(*sources, strict=True)))
        (wrong,) = np.nonzero(self.head.logits(points).argmax(axis=1) != truth)
        classes = self.pick(np.unique(truth[wrong]), 1, 41)
        return photos.take(wrong[np.isin(truth[wrong], classes)])

    def new_scene(self) -> LabelledPoints:
        scene = self.scenes[self.random.integers(len(self.scenes))]
        return self.some(scene, self.pick(np.unique(scene.classes), 1, 41))


def sent_singly(known: KnownPhotos, batch: LabelledPoints) -> bool:
    """Whether one is held when each photo comes as a batch of its own."""
    doubted: list[int] = []
    for at in range(len(batch.classes)):
        found = known.check(batch.take([at]), batch.take(doubted))
        if found.swaps:
            return True
        doubted += [at] * len(found.doubted)
    return False


def outcomes(top: TrainedTop, split: str) -> Iterator[tuple[str, bool]]:
    batches = Batches(top, split)
    known = KnownPhotos(batches.known)
    for kind in (*WRONG, *HONEST) * BATCHES:
        if len((batch := batches.draw(kind)).classes):
            yield kind, bool(known.check(batch).swaps)
            if kind in ("one class", "mistakes"):
                yield f"{kind}, singly", sent_singly(known, batch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grocery", type=Path)
    parser.add_argument("signs", type=Path)
    parser.add_argument("--split", default="test", choices=("val", "test"))
    parser.add_argument("--draws", type=int, default=1, help="of the classes, for each size")
    parser.add_argument("--folder", type=Path, default=Path("embeddings"))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    columns = {"swapped or shifted": WRONG[:2], "honest": HONEST}
    columns |= {
        each: (each,) for each in (*WRONG, "one class, singly", *HONEST, "mistakes, singly")
    }
    print("| held | " + " | ".join(columns) + " |\n" + "|---" * (len(columns) + 1) + "|")
    for data, sizes in ((options.grocery, (4, 12, 41)), (options.signs, (4, 12, 20))):
        for size in sizes:
            tops = (TrainedTop(data, size, draw, options.folder) for draw in range(options.draws))
            counts = Counter(each for top in tops for each in outcomes(top, options.split))
            cells = []
            for kinds in columns.values():
                held, passed = (sum(counts[kind, it] for kind in kinds) for it in (True, False))
                cells.append(f"{held / (held + passed):.1%}" if held + passed else "none")
            print(f"| {data.name}, {size} classes | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
