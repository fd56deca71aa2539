"""What classes that are taught from a few photos are worth, and whether the service knows it.

Usage: python benchmarks/few_photos.py DATA [UNRELATED_FOLDER...] --cache FOLDER [--service]

One first phase learns the first classes. Each draw then adds some of the others, from a few
photos or from their picture in DATA/iconic. By default the worker's head code runs on embeddings,
which are kept in the cache. With --service, each draw runs on a copy of a real data folder.
"""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from everclass_core.imaging.folders import class_folders, files_under
from everclass_core.index.catalog.splits import held_out_quota
from everclass_core.inference.candidates import rank_candidates
from everclass_core.inference.head import Floats, VersionHead, unit
from everclass_core.inference.readiness import readiness_by_class
from everclass_core.records.scores import Accuracy
from everclass_core.records.versions import Preprocessing, Version, VersionClass
from everclass_training.benchmark.protocol import class_order, draw_shots
from everclass_training.learning.heads.calibration import expected_accuracy, fit_temperature
from everclass_training.learning.heads.discriminant import Discriminant
from everclass_training.learning.heads.safeguards import with_safeguards
from everclass_training.recipes.recipe import load_recipe

if TYPE_CHECKING:
    from everclass_training.learning.learner import Learner
    from everclass_training.learning.phases.inputs import Inputs

ROUNDS, ASKED_IN_A_ROUND = 2, 6

Photos = dict[Path, str]  # with their labels


class Answers(NamedTuple):
    labels: list[str]
    unknown: list[bool]
    accepted: list[bool]


def split_upload(photos: Photos) -> tuple[Photos, Photos]:
    """What the service would learn of an upload, and what it would hold out."""
    held_out = {}
    for label in dict.fromkeys(photos.values()):
        own = [photo for photo in photos if photos[photo] == label]
        held_out |= dict.fromkeys(own[len(own) - held_out_quota(len(own)) :], label)
    return {photo: photos[photo] for photo in photos if photo not in held_out}, held_out


@dataclass
class Top:
    """Embeds photos under the top that a first phase makes of `known`."""

    recipe: str
    known: Photos
    path: Path

    def points(self, photos: Photos | list[Path]) -> Floats:
        if missing := [photo for photo in photos if str(photo) not in self._kept]:
            rows = self._learner.embed(*self._inputs(self._learner, missing), "", lambda *_: None)
            self._kept.update(zip(map(str, missing), unit(rows), strict=True))
            np.savez(self._file, photos=[*self._kept], points=[*self._kept.values()])
        return np.stack([self._kept[str(photo)] for photo in photos])

    @property
    def _file(self) -> Path:
        return self.path.with_suffix(".npz")

    @cached_property
    def _kept(self) -> dict[str, Floats]:
        if not self._file.exists():
            return {}
        stored = np.load(self._file)
        return dict(zip(stored["photos"].tolist(), stored["points"], strict=True))

    def _inputs(
        self, learner: "Learner", photos: Photos | list[Path]
    ) -> tuple[list[str], "Inputs"]:
        from everclass_training.benchmark.datasets import Dataset
        from everclass_training.benchmark.run import inputs_for

        sources = {"-".join([*photo.parts[-3:], ""]): photo for photo in photos}
        dataset, cache = Dataset({}, {}, sources), self.path.parent / "cache"
        return [*sources], inputs_for(learner, dataset, cache, 2**30)

    @cached_property
    def _learner(self) -> "Learner":
        import torch

        from everclass_training.learning.learner import Learner

        learner = Learner.start(load_recipe(self.recipe), torch.device("cpu"))
        if (weights := self.path.with_suffix(".pt")).exists():
            learner.restore(torch.load(weights), 1, {})
        else:
            keys, inputs = self._inputs(learner, learned := split_upload(self.known)[0])
            targets = np.unique([*learned.values()], return_inverse=True)[1].tolist()
            learner.learn(dict(zip(keys, targets, strict=True)), inputs)
            torch.save(learner.tensors(), weights)
        return learner


class QuickVersion:
    """What the worker fits after the known photos, an upload of `added`, and answers in review."""

    def __init__(self, top: Top, added: Photos, confirmed: Photos, fair: bool = True) -> None:
        learned, held_out = split_upload(top.known | added)
        self.top, self.labels = top, sorted({*learned.values()})
        learned, spec = learned | confirmed, load_recipe(top.recipe).head
        points, targets = top.points(learned), np.searchsorted(self.labels, [*learned.values()])
        rows, fit = (
            np.arange(len(self.labels)),
            Discriminant.fit_fairly if fair else Discriminant.fit,
        )
        layer = fit(points, targets, len(rows), spec.shrinkage, spec.scale).head()
        layer, calibration = with_safeguards(layer, points, targets, rows, spec.scale)
        scores = {}
        if held_out:
            logits = layer.logits(top.points(held_out))
            truth = np.searchsorted(self.labels, [*held_out.values()])
            right = logits.argmax(axis=1) == truth
            accuracy = expected_accuracy(right, from_uploads=np.ones_like(right))
            calibration = calibration.but(temperature=fit_temperature(logits, rows, accuracy))
            for row in set(truth.tolist()):
                own = right[truth == row]
                scores[row] = Accuracy(value=own.mean(), n=len(own), source="upload")
        classes = [VersionClass(id=at, label=each, step=1) for at, each in enumerate(self.labels)]
        version = Version(
            trunk_onnx="", top_onnx="", head="", covers=[], preprocessing=Preprocessing(size=0),
            rows=rows.tolist(), classes=classes, calibration=calibration,
        )  # fmt: skip
        self.head = VersionHead.of(version, layer)
        judged = readiness_by_class(version, layer.support, scores)
        self.states = {self.labels[row]: each.state for row, each in judged.items()}

    def answer(self, photos: list[Path]) -> Answers:
        head, points = self.head, self.top.points(photos)
        unknown = head.familiarity(points) < head.unknown_below
        accepted = ~unknown & head.confident(head.probabilities(points))
        return Answers([self.labels[at] for at in head.best(points)], [*unknown], [*accepted])


def after_asking(top: Top, added: Photos, traffic: Photos) -> QuickVersion:
    """Each added class is offered its likeliest images, and learns those that show it."""
    confirmed: Photos = {}
    offered: dict[str, list[Path]] = {label: [] for label in added.values()}
    for _ in range(ROUNDS):
        version = QuickVersion(top, added, confirmed)
        for label, seen in offered.items():
            kept = [photo for photo in traffic if photo not in seen and photo not in confirmed]
            order = rank_candidates(version.head, version.labels.index(label), top.points(kept))
            seen += [kept[at] for at in order[:ASKED_IN_A_ROUND]]
            confirmed |= {photo: label for photo in seen if traffic[photo] == label}
    return QuickVersion(top, added, confirmed)


def through_the_service(top: Top, added: Photos, photos: list[Path]) -> dict[str, Answers]:
    """The answers of the full and of the quick version."""
    from benchmarks.performance.instance import Instance

    def upload(some: Photos) -> dict[str, Path]:
        return {f"{label}/{photo.name}": photo for photo, label in some.items()}

    if not (first := top.path.with_suffix(".data")).exists():
        with Instance(unfinished := Path(tempfile.mkdtemp(dir=first.parent)), top.recipe) as up:
            up.learn(upload(top.known))
        unfinished.rename(first)
    answers = {}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(first, folder, dirs_exist_ok=True)
        with Instance(Path(folder), top.recipe) as up:
            job = up.learn(upload(added))
            for name, made in ("full", job.full), ("quick", job.quick):
                if made and made.version:
                    if made.version != up.client.model().version:
                        up.client.promote(made.version)
                    given = [each for _, each in up.client.classify_files(photos, top_k=1)]
                    rows = [(each.label, each.unknown, each.accepted) for each in given]
                    answers[name] = Answers(*map(list, zip(*rows, strict=True)))
    return answers


@dataclass
class Tally:
    """Shares, pooled over the draws."""

    flags: dict[str, list[bool]] = field(default_factory=dict)

    def add(self, name: str, flags: np.ndarray | list[bool]) -> None:
        self.flags.setdefault(name, []).extend(flags)

    def score(self, answers: Answers, truth: Photos, added: Photos) -> None:
        """Answers beyond `truth` are those to unrelated pictures."""
        labels, unknown, accepted = (np.array(each[: len(truth)]) for each in answers)
        right, new = labels == [*truth.values()], np.isin([*truth.values()], [*added.values()])
        self.add("new", right[new])
        self.add("old", right[~new])
        self.add("new accepted wrongly", (accepted & ~right)[new])
        self.add("accepted", accepted)
        self.add("of those right", right[accepted])
        self.add("unknown", unknown)
        self.add("unrelated accepted", answers.accepted[len(truth) :])

    def __str__(self) -> str:
        shares = {name: flags for name, flags in self.flags.items() if flags}
        return ", ".join(f"{k} {np.mean(v):.1%} of {len(v)}" for k, v in shares.items())


def tally_states(tally: Tally, version: QuickVersion, truth: Photos, taught: Photos) -> None:
    labels = np.array([*truth.values()])
    right = np.array(version.answer([*truth]).labels) == labels
    for label in set(labels):
        accuracy, state = right[labels == label].mean(), version.states[label]
        if accuracy < 0.8:
            which = "known" if label in version.top.known.values() else "added"
            tally.add(f"{which} classes under 80% that are not ready", [state != "ready"])
        elif accuracy > 0.95 and [*taught.values()].count(label) >= 20:
            tally.add("classes of 20 photos over 95% that are weak", [state == "weak"])
            tally.add("that are ready", [state == "ready"])


def some_of(folder: Path, count: int) -> dict[str, list[Path]]:
    """The same photos of each class in every run, a smaller count's among a larger one's."""
    return {
        label: [files[at] for at in np.random.default_rng(0).permutation(len(files))[:count]]
        for label, files in class_folders(folder).items()
    }


def draws(
    options: argparse.Namespace, others: list[str], shots: int
) -> Iterator[tuple[Photos, np.random.Generator]]:
    train = some_of(options.data / ("train" if shots else "iconic"), max(options.pool, shots))
    for draw in range(options.draws):
        random, added = np.random.default_rng(draw), Photos()
        for label in random.permutation(others)[: options.added].tolist():
            pool = sorted(map(str, train[label]))
            added |= {
                Path(p): label for p in draw_shots(pool, shots or 1, random, burst=options.burst)
            }
        yield added, random


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("unrelated", type=Path, nargs="*")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--split", default="val")
    parser.add_argument("--known", type=int, default=41)
    parser.add_argument("--known-photos", type=int, default=20)
    parser.add_argument("--added", type=int, default=8)
    parser.add_argument("--shots", type=int, nargs="+", default=[1, 3, 5], help="0: the catalogue")
    parser.add_argument("--pool", type=int, default=20, help="photos that the shots are drawn from")
    parser.add_argument("--burst", action="store_true")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--scored", type=int, default=100, help="photos of each class, at most")
    parser.add_argument("--scored-old", type=int, help="fewer of the known classes")
    parser.add_argument("--service", action="store_true")
    return parser.parse_args()


def main() -> None:
    options = parse()
    data, known_count = options.data.resolve(), options.known
    options.data, order_file = data, data / "class-order.txt"
    train, scored = (
        some_of(data / "train", options.known_photos),
        some_of(data / options.split, options.scored),
    )
    order = class_order(train, order_file if order_file.exists() else None, None)
    known = {photo: label for label in order[:known_count] for photo in train[label]}
    options.cache.mkdir(parents=True, exist_ok=True)
    name = f"{data.name}-{Path(options.recipe).stem}-{known_count}x{options.known_photos}"
    top, states = Top(options.recipe, known, options.cache / name), Tally()
    unrelated = [photo for folder in options.unrelated for photo in files_under(folder)]
    old = {
        p: each for each in order[:known_count] for p in scored.get(each, [])[: options.scored_old]
    }
    for shots in options.shots:
        tallies: dict[str, Tally] = {}
        for added, random in draws(options, [e for e in order[known_count:] if e in scored], shots):
            truth = old | {p: each for each in dict.fromkeys(added.values()) for p in scored[each]}
            photos = [*truth, *unrelated]
            if options.service:
                results = {
                    k: (v, truth) for k, v in through_the_service(top, added, photos).items()
                }
            else:
                version, plain = (QuickVersion(top, added, {}, fair) for fair in (True, False))
                results = {"quick": (version.answer(photos), truth)}
                results["plain discriminant"] = plain.answer([*truth]), truth
                tally_states(states, version, truth, known | added)
                if shots <= 1:
                    traffic = {photo: truth[photo] for photo in truth if random.random() < 0.5}
                    rest = {photo: truth[photo] for photo in truth if photo not in traffic}
                    results["after asking"] = (
                        after_asking(top, added, traffic).answer([*rest]),
                        rest,
                    )
            for kind, (answers, labels) in results.items():
                tallies.setdefault(kind, Tally()).score(answers, labels, added)
        for kind, tally in tallies.items():
            print(f"{shots or 'catalogue'}, {kind}: {tally}", flush=True)
    print(states)


if __name__ == "__main__":
    main()
