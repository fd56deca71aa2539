"""`make gpu-benchmark`: every figure of a GPU, in ten minutes and without a network."""

import argparse
import os
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from benchmarks.performance import feeding, serving
from benchmarks.performance.instance import Instance, succeeded
from benchmarks.performance.learned import settle
from benchmarks.performance.made_up import made_up_photos, offline_recipe
from benchmarks.performance.plan import Plan, print_table, use_defaults
from everclass_core.errors import EverclassError
from everclass_core.inference.engine import engine_name
from everclass_core.process.machine import processor, usable_cores
from everclass_training.benchmark.step_time import time_step
from everclass_training.learning.device import choose_device
from everclass_training.recipes.recipe import load_recipe

PARTS = ("learning", "serving", "feeding", "papers")
_CLIENTS = (1, 256)
_PAPERS = ("vitil-cifar", "vitil", "d3former-cifar", "d3former")
_PHOTOS_OF_A_CLASS, _OF_A_NEW_CLASS = 12, 8


def main() -> int:
    parser = argparse.ArgumentParser("gpu-benchmark", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; else all")
    parser.add_argument("--rehearse", action="store_true", help="the same steps, small, on the CPU")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--data", type=Path, help="real photos, and the recipe's cached weights")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}: choose from {', '.join(PARTS)}")
    device, parts = "cpu" if options.rehearse else "cuda", options.parts or PARTS
    use_defaults(device)
    os.environ["HF_HUB_OFFLINE"] = "1"
    try:
        choose_device("cpu" if options.rehearse else "cuda")
    except EverclassError as error:
        cause = error.message.removesuffix(", or set EVERCLASS_DEVICE=cpu.")
        print(f"FAILED: {cause}. To try the steps on the CPU, pass ARGS=--rehearse.")
        return 1
    card = "No GPU" if options.rehearse else torch.cuda.get_device_name()
    print(f"{card}, {usable_cores()} cores of {processor()[0]}; ", end="")
    print(f"torch {torch.__version__}, {engine_name()}")
    with tempfile.TemporaryDirectory(prefix="everclass-gpu-") as name:
        folder, recipe = Path(name), options.recipe
        if options.data is None:
            print("The photos are made up, and the weights random.")
            recipe = str(offline_recipe(recipe, folder / f"{Path(recipe).stem}.toml"))
        data = options.data or made_up_photos(folder / "data")
        rounds, seconds = (1, 0.5) if options.rehearse else (3, 2)
        plan = Plan(data, folder, rounds, seconds, [recipe], clients=_CLIENTS, device=device)
        steps = {
            "learning": partial(_learn_and_serve, plan, recipe, "serving" in parts),
            "feeding": partial(feeding.run, replace(plan, device="cpu")),
            "papers": partial(_papers, device),
        }
        chosen = {*parts, "learning"} if "serving" in parts else parts
        failed = [name for name, step in steps.items() if name in chosen and _fails(step)]
    if failed:
        print(f"\nFAILED: {', '.join(failed)}")
    elif options.rehearse:
        print("\nREHEARSED: no GPU was used.")
    return bool(failed)


def _fails(step: Callable[[], None]) -> bool:
    try:
        step()
    except (Exception, SystemExit):  # the other steps may still tell something
        traceback.print_exc()
        return True
    return False


def _learn_and_serve(plan: Plan, recipe: str, serves: bool) -> None:
    known, increments = (10, 3) if plan.device == "cuda" else (3, 1)
    # No client is turned away, however unevenly they spread over the processes.
    with Instance(plan.scratch / "learned", recipe, max_waiting_requests=max(_CLIENTS)) as ours:
        first, later = (
            _timed_job(ours, plan.some_photos(plan.order[:known], _PHOTOS_OF_A_CLASS)),
            [],
        )
        for label in plan.order[known : known + increments]:
            later.append(_timed_job(ours, plan.some_photos([label], _OF_A_NEW_CLASS)))
        print_table(
            f"`{Path(recipe).stem}`: seconds from an upload",
            ["", "served", "trained in", "phase"],
            [
                _row(f"{known} classes of {_PHOTOS_OF_A_CLASS} photos", [first]),
                _row(f"one more of {_OF_A_NEW_CLASS}, the median of {increments}", later),
            ],
        )
        status = ours.client.status()
        print(f"Serving on {status.provider} in {status.precision}. {status.precision_reason}")
        if serves:
            serving.compare(plan, recipe, ours, {"photos": plan.photos()})


def _timed_job(ours: Instance, photos: dict[str, Path]) -> tuple[float, float, str]:
    """The seconds until its classes are served and until it ends, and the phase that it had."""
    client, before = ours.client, ours.client.status().serving_version
    began, served = time.monotonic(), None
    number = client.upload(photos).job
    while (job := client.job(number)).state in ("queued", "running"):
        if served is None and client.status().serving_version != before:
            served = time.monotonic() - began
        time.sleep(0.05)
    ended = time.monotonic() - began
    succeeded(job)
    settle(ours)
    return served or ended, ended, job.plan.phase if job.plan else "whole"


def _row(name: str, jobs: list[tuple[float, float, str]]) -> list[str]:
    served, ended, phases = zip(*jobs, strict=True)
    return [
        name,
        *(f"{statistics.median(each):.1f}" for each in (served, ended)),
        ", ".join(phases),
    ]


def _papers(device: str) -> None:
    rows, cuda = [], device == "cuda"
    for name in _PAPERS if cuda else _PAPERS[:1]:
        recipe = load_recipe(name, cuda=cuda)
        steps, images = (
            (20 if "cifar" in name else 3, recipe.schedule.batch_size) if cuda else (1, 4)
        )
        step = time_step(recipe, torch.device(device), steps, images)
        rows.append([f"`{name}`", images, f"{step.first:.0f}", f"{step.later:.0f}"])
    print_table("Milliseconds a step", ["recipe", "images", "first phase", "later phases"], rows)


if __name__ == "__main__":
    sys.exit(main())
