"""What each part of ViTIL and D³Former adds, from scratch on Fashion-MNIST.

Usage: python benchmarks/ablation.py FASHION_MNIST_FOLDER [--seeds N] [--out DIR]
Prints a Markdown table. Finished runs are kept under --out, so it resumes.
"""

import argparse
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from statistics import fmean

import torch

from everclass_training.benchmark.datasets import open_dataset
from everclass_training.benchmark.protocol import class_groups, class_order, fit_recipe
from everclass_training.benchmark.results import Results
from everclass_training.benchmark.run import Benchmark, run_benchmark
from everclass_training.learning.progress import silent
from everclass_training.recipes.recipe import load_recipe

RECIPES = Path(__file__).resolve().with_name("recipes")
BASE, INCREMENT, TRAIN_PER_CLASS, TEST_PER_CLASS = 4, 3, 300, 200

# Lines of TOML, each of which switches one part off.
NO_REPLAY = "exemplars.per_class = 0"
NO_FEATURES = "distillation.features = 0"
NO_FINETUNE = "head.finetune_epochs = 0"
NO_ATTENTION = "distillation.attention = 0"
NO_ADJUSTMENT = "head.logit_adjustment = 0"
NO_IMPRINTING = "head.imprint = false\nhead.freeze_old = false"
PATCH_LAYER = (
    'backbone.name = "vit_tiny_patch16_224"\n'
    "backbone.options = { patch_size = 4, embed_dim = 120, depth = 4, mlp_ratio = 1 }"
)

VARIANTS = {
    "vitil": {
        "plain finetuning": [NO_REPLAY, NO_FEATURES, NO_FINETUNE],
        "+ replay": [NO_FEATURES, NO_FINETUNE],
        "+ feature distillation": [NO_FINETUNE],
        "+ balanced finetune (the whole method)": [],
        "whole, with a patch layer for the stem": [PATCH_LAYER],
        "whole, with the backbone's rate for the head": ["schedule.head_lr = 5e-4"],
        "first phase only": ["schedule.later_epochs = 0"],
        "joint training": ['exemplars.per_class = "all"', NO_FEATURES, NO_FINETUNE],
    },
    "d3former": {
        "plain finetuning": [NO_REPLAY, NO_FEATURES, NO_IMPRINTING, NO_ADJUSTMENT, NO_ATTENTION],
        "+ replay": [NO_FEATURES, NO_IMPRINTING, NO_ADJUSTMENT, NO_ATTENTION],
        "+ feature distillation": [NO_IMPRINTING, NO_ADJUSTMENT, NO_ATTENTION],
        "+ imprinting, old rows frozen": [NO_ADJUSTMENT, NO_ATTENTION],
        "+ logit adjustment": [NO_ATTENTION],
        "+ Grad-CAM distillation (the whole method)": [],
        "whole, by nearest class mean": ['head.start = "class-means"'],
    },
}


def run(data: Path, out: Path, method: str, lines: list[str], seed: int) -> Results:
    torch.set_num_threads(1)
    out.mkdir(parents=True, exist_ok=True)
    recipe_file = out / "recipe.toml"
    recipe_file.write_text("\n".join([f"extends = '{RECIPES / method}-short.toml'", *lines]))
    dataset = open_dataset(data, None, TRAIN_PER_CLASS, TEST_PER_CLASS)
    order = class_order(dataset.train, None, None)
    groups = class_groups(len(order), BASE, INCREMENT)
    recipe = fit_recipe(load_recipe(str(recipe_file)), groups, None, seed)
    return run_benchmark(
        Benchmark(dataset, order, groups, recipe),
        out,
        torch.device("cpu"),
        cache=None,
        memory_budget=2**30,
        report_for_step=lambda _: silent,
    )


def summary(values: list[float]) -> str:
    spread = f" ({min(values):.1f} to {max(values):.1f})" if len(values) > 1 else ""
    return f"{fmean(values):.1f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/ablation"))
    parser.add_argument("--processes", type=int, default=2)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.processes) as pool:
        rows: dict[tuple[str, str], list[Future[Results]]] = {}
        for seed in range(arguments.seeds):
            for method, variants in VARIANTS.items():
                for number, (name, lines) in enumerate(variants.items()):
                    out = arguments.out / f"{method}-{number}-seed-{seed}"
                    started = pool.submit(run, arguments.data, out, method, lines, seed)
                    rows.setdefault((method, name), []).append(started)
        print("| method | variant | average | last | forgetting |\n|---|---|---|---|---|")
        for names, runs in rows.items():
            figures = [
                summary([getattr(each.result(), figure) for each in runs])
                for figure in ("average", "last", "forgetting")
            ]
            print(f"| {' | '.join([*names, *figures])} |", flush=True)


if __name__ == "__main__":
    main()
