"""What classes that are taught from a few photos are worth, and whether the service knows it.

Usage: python -m benchmarks.few_photos DATA [UNRELATED_FOLDER...] --cache FOLDER [--service]

The service learns the first classes once. Each draw then adds some of the others, from a few
photos or from their picture in DATA/iconic. By default the worker's head code runs on embeddings
from the served graphs. With --service, each draw is uploaded to the running service.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.few_photos_served import Answer, Served, answers_of
from benchmarks.first_version import FirstVersion, Photos, digest
from everclass_core.imaging.folders import class_folders, files_under
from everclass_core.inference.head import VersionHead
from everclass_core.records.versions import Preprocessing, Version, VersionClass
from everclass_training.benchmark.protocol import class_order, draw_shots
from everclass_training.learning.heads.discriminant import Discriminant, Sample
from everclass_training.learning.heads.occasions import confidence_for
from everclass_training.learning.heads.safeguards import with_safeguards
from everclass_training.recipes.recipe import HeadSpec


def fitted(first: FirstVersion, added: Photos, photos: list[Path], *, fair: bool) -> list[Answer]:
    """The answers of the quick version that a worker would fit. None of `added` is held out."""
    labels, learned = sorted({*(first.known | added).values()}), first.learned

    def sample(keys: list[str], more: Photos) -> Sample:
        own = {photo: label for photo, label in first.known.items() if digest(photo) in keys} | more
        return Sample(first.points(own), np.searchsorted(labels, [*own.values()]), len(labels))

    taught, rows = sample(learned.exemplars, added), np.arange(len(labels))
    spec = HeadSpec.model_validate(learned.base.recipe["head"])
    layer = (Discriminant.fair if fair else Discriminant.plain)(taught, spec.shrinkage, spec.scale)
    head, calibration = with_safeguards(layer.head(), taught, rows, spec.scale)
    version = Version(
        trunk_onnx="", top_onnx="", head="", covers=[], preprocessing=Preprocessing(size=0),
        classes=[VersionClass(id=at, label=each, step=1) for at, each in enumerate(labels)],
        rows=rows.tolist(), calibration=calibration,
    )  # fmt: skip
    if learned.held_out:
        held_out, uploaded = sample(learned.held_out, {}), np.ones(len(learned.held_out), bool)
        found = confidence_for(VersionHead.of(version, head), held_out, uploaded, taught, spec)
        version = version.but(calibration=calibration.but(temperature=found[0], safe_from=found[1]))
    return answers_of(VersionHead.of(version, head), labels, first.points(photos))


@dataclass
class Tally:
    """Shares, pooled over the draws."""

    flags: dict[str, list[bool]] = field(default_factory=dict)

    def add(self, name: str, flags: np.ndarray | list[bool]) -> None:
        self.flags.setdefault(name, []).extend(flags)

    def score(self, answers: list[Answer], truth: Photos, added: Photos) -> None:
        """Answers beyond `truth` are those to unrelated pictures."""
        labels, unknown, accepted = map(np.array, zip(*answers[: len(truth)], strict=True))
        right, new = labels == [*truth.values()], np.isin([*truth.values()], [*added.values()])
        self.add("new", right[new])
        self.add("old", right[~new])
        self.add("new accepted wrongly", (accepted & ~right)[new])
        self.add("accepted", accepted)
        self.add("of those right", right[accepted])
        self.add("unknown", unknown)
        self.add("unrelated accepted", [each.accepted for each in answers[len(truth) :]])

    def judge(
        self, states: dict[str, str], answers: list[Answer], truth: Photos, known: Photos
    ) -> None:
        right, sizes = defaultdict(list), Counter(known.values())
        for answer, label in zip(answers, truth.values(), strict=False):
            right[label].append(answer.label == label)
        for label, own in right.items():
            if np.mean(own) < 0.8:
                which = "known" if label in sizes else "added"
                self.add(f"{which} classes under 80% not ready", [states[label] != "ready"])
            elif np.mean(own) > 0.95 and sizes[label] >= 20:
                self.add("classes of 20 photos over 95% weak", [states[label] == "weak"])
                self.add("and ready", [states[label] == "ready"])

    def __str__(self) -> str:
        shares = {name: flags for name, flags in self.flags.items() if flags}
        return ", ".join(f"{k} {np.mean(v):.1%} of {len(v)}" for k, v in shares.items())


def some_of(folder: Path, count: int) -> dict[str, list[Path]]:
    """The same photos of each class in every run, a smaller count's among a larger one's."""
    return {
        label: [files[at] for at in np.random.default_rng(0).permutation(len(files))[:count]]
        for label, files in class_folders(folder).items()
    }


def draws(options: argparse.Namespace, others: list[str], shots: int) -> Iterator[Photos]:
    train = some_of(options.data / ("train" if shots else "iconic"), max(options.pool, shots))
    for draw in range(options.draws):
        random, added = np.random.default_rng(draw), Photos()
        for label in random.permutation(others)[: options.added].tolist():
            pool = sorted(map(str, train[label]))
            added |= {
                Path(p): label for p in draw_shots(pool, shots or 1, random, burst=options.burst)
            }
        yield added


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
    parser.add_argument("--added-from", type=int, help="the first position that may be added")
    parser.add_argument("--shots", type=int, nargs="*", default=[1, 3, 5], help="0: the catalogue")
    parser.add_argument("--pool", type=int, default=20, help="photos that the shots are drawn from")
    parser.add_argument("--burst", action="store_true")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--scored", type=int, default=100, help="photos of each class, at most")
    parser.add_argument("--scored-old", type=int, help="fewer of the known classes")
    parser.add_argument("--service", action="store_true")
    parser.add_argument("--ask", action="store_true", help="with --service: 12 answers a class")
    return parser.parse_args()


def main() -> None:
    options = parse()
    data, known_count = options.data.resolve(), options.known
    options.data, order_file = data, data / "class-order.txt"
    train = some_of(data / "train", options.known_photos)
    scored = some_of(data / options.split, options.scored)
    order = class_order(train, order_file if order_file.exists() else None, None)
    known = {photo: label for label in order[:known_count] for photo in train[label]}
    name = f"{data.name}-{Path(options.recipe).stem}-{known_count}x{options.known_photos}"
    first = FirstVersion(options.recipe, known, options.cache.resolve() / name)
    unrelated = [photo for folder in options.unrelated for photo in files_under(folder)]
    old = {p: c for c in order[:known_count] for p in scored.get(c, [])[: options.scored_old]}
    others = [each for each in order[options.added_from or known_count :] if each in scored]

    alone = Tally()
    alone.score(fitted(first, {}, [*old, *unrelated], fair=True), old, {})
    print(f"none added, fitted: {alone}", flush=True)
    with ExitStack() as running:
        served = None
        if options.service:
            served = Served(first, running.enter_context(first.running(review_size=10_000)))
        for shots in options.shots:
            tallies: dict[str, Tally] = defaultdict(Tally)
            for added in draws(options, others, shots):
                truth = old | {p: c for c in dict.fromkeys(added.values()) for p in scored[c]}
                photos = [*truth, *unrelated]
                for kind, fair in ("fitted", True), ("plain discriminant", False):
                    tallies[kind].score(fitted(first, added, photos, fair=fair), truth, added)
                if served is None:
                    continue
                with served.teaching(added) as versions:
                    for kind, version in versions.items():
                        tallies[kind].score(
                            answers := served.answers(photos, version), truth, added
                        )
                    tallies["readiness"].judge(served.states(), answers, truth, known)
                    if options.ask and shots <= 1:
                        served.ask(added, traffic := {p: truth[p] for p in [*truth][::2]})
                        rest = {photo: truth[photo] for photo in truth if photo not in traffic}
                        tallies["after asking"].score(served.answers([*rest]), rest, added)
            for kind, tally in tallies.items():
                print(f"{shots or 'catalogue'}, {kind}: {tally}", flush=True)


if __name__ == "__main__":
    main()
