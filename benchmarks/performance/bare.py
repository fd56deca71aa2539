"""The live version without Everclass: its files, and plain ONNX Runtime on them."""

import io
import json
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

from everclass_core.blobs.store import Store
from everclass_core.cache.arrays import Array
from everclass_core.index.transactions.index import Index
from everclass_core.inference.engine import CPU, CUDA
from everclass_core.inference.head import LinearHead, VersionHead
from everclass_core.settings import Settings


def save_live_model(settings: Settings, folder: Path, variant_dtype: str | None = None) -> Path:
    index, blobs = Index(settings), Store(settings)
    live = index.live_version()
    assert live is not None
    base = index.bases[live.base]
    head = VersionHead.of(live, LinearHead.from_bytes(blobs.get(live.head)))
    folder.mkdir()
    for name in ("trunk_onnx", "top_onnx", "trunk_weights", "learner_weights"):
        (folder / name).write_bytes(blobs.get(getattr(base, name)))
    if variant_dtype:
        variant = index.variants.of(live, variant_dtype)
        assert variant is not None
        for name in ("trunk_onnx", "top_onnx"):
            (folder / name).write_bytes(blobs.get(getattr(variant.servable, name)))
    (folder / "head").write_bytes(head.layer.to_bytes())
    labels = [live.classes[column].label for column in head.columns]
    (folder / "about").write_text(json.dumps({"recipe": base.recipe, "labels": labels}))
    return folder


class Ends:
    """What comes before and after the backbone, as a peer's user would write it."""

    def __init__(self, folder: Path) -> None:
        about = json.loads((folder / "about").read_text())
        self.recipe, self._labels = about["recipe"], about["labels"]
        self.size: int = self.recipe["backbone"]["image_size"]
        self._head = LinearHead.from_bytes((folder / "head").read_bytes())

    def open(self, photo: bytes, *, reduced: bool) -> Image.Image:
        image = Image.open(io.BytesIO(photo))
        if reduced:
            image.draft(None, (self.size, self.size))
        return image

    def pixels(self, image: Image.Image) -> Array:
        upright = image if image.mode == "RGB" else image.convert("RGB")
        return np.asarray(upright.resize((self.size, self.size), Image.Resampling.BICUBIC))

    def answers(self, embeddings: Array) -> list[dict[str, object]]:
        logits = self._head.logits(embeddings)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return [
            {"label": self._labels[row.argmax()], "confidence": float(row.max() / row.sum())}
            for row in odds
        ]


class BareGraphs:
    def __init__(self, folder: Path, threads: int, device: str = "cpu") -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers: list[object] = [CPU]
        if device == "cuda":
            onnxruntime.preload_dlls()
            providers.insert(0, (CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}))
        self._trunk, self._top = (
            onnxruntime.InferenceSession(folder / name, options, providers)
            for name in ("trunk_onnx", "top_onnx")
        )
        self._device = device
        if device == "cuda" and self._trunk.get_providers()[0] != CUDA:
            raise SystemExit("ONNX Runtime cannot use the GPU.")

    def __call__(self, pixels: Array) -> Array:
        trunk, top = self._trunk.io_binding(), self._top.io_binding()
        trunk.bind_cpu_input("pixels", pixels)
        trunk.bind_output("activations", self._device)
        self._trunk.run_with_iobinding(trunk)
        top.bind_ortvalue_input("activations", trunk.get_outputs()[0])
        top.bind_output("embeddings")
        self._top.run_with_iobinding(top)
        embeddings: Array = top.copy_outputs_to_cpu()[0]
        return embeddings
