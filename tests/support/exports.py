"""Exports each module once in a run of the tests, since many start from the same seeded weights."""

import hashlib
import os

import onnx
import safetensors.torch
import torch

from everclass_training.learning.phases.checkpoint import tensors_of
from everclass_training.worker.child import export


def export_once(folder):
    """From now on, this process keeps its exports in `folder`, and takes those that it finds."""
    original, exporter = export._export, torch.onnx.export

    def kept(module, examples, *arguments):
        if torch.onnx.export is not exporter:  # a test is watching the export itself
            return original(module, examples, *arguments)
        key = hashlib.sha256(repr((module, examples.shape[1:], arguments)).encode())
        key.update(safetensors.torch.save(tensors_of(module)))
        if (path := folder / f"{key.hexdigest()}.onnx").exists():
            return onnx.load(path)
        model = original(module, examples, *arguments)
        onnx.save(model, partial := path.with_suffix(f".{os.getpid()}"))
        partial.replace(path)
        return model

    export._export = kept
