"""The command line, the table and the verdict."""

import argparse
import shutil
import tempfile
import time
import traceback
from pathlib import Path

import onnxruntime
import torch

import tests.gpu_check
from everclass_core.errors import EverclassError
from everclass_training.learning.device import choose_device
from tests.gpu_check.exercise import exercise

RECIPES = ["default", "fast", "vitil-cifar", "d3former-cifar"]


def main(arguments):
    parser = argparse.ArgumentParser("gpu-check", description=tests.gpu_check.__doc__)
    parser.add_argument("recipes", nargs="*", default=RECIPES, help="built-in names or files")
    parser.add_argument("--rehearse", action="store_true", help="the same steps on the CPU")
    options = parser.parse_args(arguments)
    device = "cpu" if options.rehearse else "cuda"
    try:
        choose_device(device)
    except EverclassError as error:
        cause = error.message.removesuffix(", or set EVERCLASS_DEVICE=cpu.")
        print(f"FAILED: {cause}. To try the steps on the CPU, pass ARGS=--rehearse.")
        return 1
    card = "the CPU" if options.rehearse else torch.cuda.get_device_name()
    print(f"torch {torch.__version__} and ONNX Runtime {onnxruntime.__version__} on {card}")
    faults = [fault for recipe in options.recipes for fault in _check(recipe, device)]
    for fault in faults:
        print(f"FAILED: {fault}")
    if not faults:
        print("REHEARSED: no GPU was used." if options.rehearse else "PASSED: all ran on CUDA.")
    return 1 if faults else 0


def ran_on(device, where):
    """`where` is a device of torch's or an execution provider."""
    return where.lower().startswith("cuda") == (device == "cuda")


def _check(recipe, device):
    """Prints each finding as it comes, so that a run that hangs shows how far it got."""
    folder, started, faults = Path(tempfile.mkdtemp(prefix="gpu-check-")), time.monotonic(), []
    print(f"\n{recipe}", flush=True)
    try:
        for what, where in exercise(recipe, device, folder):
            print(f"{time.monotonic() - started:5.0f} s  {where:24}{what}", flush=True)
            if not ran_on(device, where):
                faults.append(f"{recipe}: on {where}, not {device}: {what}")
    except Exception as error:  # the other recipes may still tell something
        traceback.print_exc()
        faults.append(f"{recipe}: {error}")
    if faults:
        return [*faults, f"{recipe}: see the logs in {folder / 'data/logs'}"]
    shutil.rmtree(folder)
    return []
