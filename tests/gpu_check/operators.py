"""Where a graph's operators run. A CUDA session leaves those that it lacks to the CPU, silently."""

import json
import math
from collections import defaultdict
from pathlib import Path

import onnxruntime

from everclass_core.inference.engine import CPU, CUDA

# ONNX Runtime keeps arithmetic on shapes on the CPU on purpose. Its results are a few numbers.
_LARGEST_SHAPE = 16


def run_profiled(onnx, batch, device, folder):
    """Returns the output, and for each provider the kinds of the operators that it ran on data."""
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    if device == "cuda":
        onnxruntime.preload_dlls()
    providers = [CUDA, CPU] if device == "cuda" else [CPU]
    session = onnxruntime.InferenceSession(onnx, options, providers=providers)
    output = session.run(None, {session.get_inputs()[0].name: batch})[0]
    by_provider = defaultdict(list)
    for event in json.loads(Path(session.end_profiling()).read_text()):
        if event["cat"] == "Node" and "provider" in (node := event["args"]):
            shapes = [shape for each in node["output_type_shape"] for shape in each.values()]
            if any(math.prod(shape) > _LARGEST_SHAPE for shape in shapes):
                by_provider[node["provider"]].append(node["op_name"])
    assert by_provider, "ONNX Runtime's profile lists no operator"
    return output, by_provider
