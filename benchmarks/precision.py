"""int8 against float32 for the live version of a running instance: speed, or accuracy on a folder.

    python benchmarks/precision.py [TEST_FOLDER]

It runs the two exports itself, so no HTTP or decoding is timed. See docs/precision.md.
"""

import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx

from everclass import Client
from everclass_core.imaging.decoding import decode
from everclass_core.imaging.patterns import probe_image
from everclass_core.inference.engine import Engine, Graph
from everclass_core.process.machine import processor, usable_cores
from everclass_core.records.versions import Preprocessing

ROUNDS, IMAGES_IN_A_TURN = 12, 4


def compare_speed(graphs: dict[str, Graph], size: int, cores: int) -> None:
    pixels, seconds = probe_image(size), defaultdict(list)
    with ThreadPoolExecutor(cores) as threads:
        ways = {
            "one image on one core": lambda graph: graph(pixels),
            "one image on all cores": lambda graph: graph(pixels, wide=True),
            "an image on each core": lambda graph: list(threads.map(graph, [pixels] * cores)),
        }
        for _ in range(ROUNDS):
            for way, run in ways.items():
                for name, graph in graphs.items():
                    began = time.perf_counter()
                    for _ in range(IMAGES_IN_A_TURN):
                        run(graph)
                    seconds[way, name].append((time.perf_counter() - began) / IMAGES_IN_A_TURN)
    for way in ways:
        usual, cheap = seconds[way, "float32"], seconds[way, "int8"]
        low, middle, high = statistics.quantiles(np.divide(usual, cheap))
        times = " and ".join(f"{1000 * statistics.median(each):.0f} ms" for each in (usual, cheap))
        print(f"{way}: {times}, {middle:.2f}× (quartiles {low:.2f} and {high:.2f})")


def compare_accuracy(graphs: dict[str, Graph], size: int, labels: list[str], folder: Path) -> None:
    files = sorted(file for file in folder.glob("*/*") if file.parent.name in labels)

    def answer(file: Path) -> list[str]:
        pixels = decode(file.read_bytes(), size)[None]
        return [labels[graph(pixels).argmax()] for graph in graphs.values()]

    with ThreadPoolExecutor(usable_cores()) as threads:
        answers = np.array(list(threads.map(answer, files))).T
    usual, cheap = answers == [file.parent.name for file in files]
    print(
        f"{len(files)} images: {usual.mean():.2%} in float32 and {cheap.mean():.2%} in int8; "
        f"{(usual & ~cheap).sum()} lost, {(~usual & cheap).sum()} gained, "
        f"{(answers[0] != answers[1]).sum()} answers changed"
    )


def main() -> None:
    graphs, cores = {}, usable_cores()
    with Client() as client, tempfile.TemporaryDirectory() as folder:
        model, file = client.model(), Path(folder, "model.onnx")
        for name in ("float32", "int8"):
            client.export(file, model.version, int8=name == "int8")
            graphs[name] = Engine("cpu", cores).load(file.read_bytes())
        notes = {each.key: each.value for each in onnx.load(file).metadata_props}
    size = Preprocessing.model_validate_json(notes["preprocessing"]).size
    print(f"Version {model.version} on {cores} cores of {processor()[0]}, float32 and int8")
    if len(sys.argv) > 1:
        compare_accuracy(graphs, size, model.labels, Path(sys.argv[1]))
    else:
        compare_speed(graphs, size, cores)


if __name__ == "__main__":
    main()
