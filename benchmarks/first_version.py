"""A first version that the service learns once, and that later runs find in a cache."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from benchmarks.performance.instance import Instance
from everclass.local.supervisor import state_of
from everclass_core.blobs.files import digest_of
from everclass_core.blobs.store import Store
from everclass_core.cache.arrays import ArrayCache
from everclass_core.cache.work_files import cache_root
from everclass_core.imaging.decoding import decode
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.splits import held_out_images
from everclass_core.index.transactions.index import Index
from everclass_core.inference.engine import Engine, Graph
from everclass_core.inference.head import Floats, unit
from everclass_core.records.record import Record
from everclass_core.records.versions import Base
from everclass_core.settings import Settings

Photos = dict[Path, str]  # with their labels


def as_upload(photos: Photos) -> dict[str, Path]:
    return {f"{label}/{photo.name}": photo for photo, label in photos.items()}


@cache
def digest(photo: Path) -> str:
    return digest_of(photo.read_bytes())


class Learned(Record):
    base: Base
    exemplars: list[str]
    held_out: list[str]


@dataclass
class FirstVersion:
    recipe: str
    known: Photos
    folder: Path

    @contextmanager
    def running(self, **settings: object) -> Iterator[Instance]:
        """Runs the service on a copy of the data folder."""
        assert self.learned
        with tempfile.TemporaryDirectory(dir=self.folder) as copy:
            shutil.copytree(self.folder / "data", copy, symlinks=True, dirs_exist_ok=True)
            with Instance(Path(copy), self.recipe, precision="float32", **settings) as up:
                yield up

    def points(self, photos: Iterable[Path]) -> Floats:
        """Embeds photos with the graphs that are served."""
        files = {digest(photo): photo for photo in photos}
        for key in files.keys() - self._points.keys():
            self._points[key] = unit(self._embeddings(files).read([key])[0])
        return np.stack([self._points[digest(photo)] for photo in photos])

    @cached_property
    def learned(self) -> Learned:
        record, data = self.folder / "learned.json", self.folder / "data"
        if not record.exists():
            settings = Settings(work_dir=data / "work")
            if not (link := cache_root(settings)).exists():
                self._trunks.mkdir(parents=True, exist_ok=True)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self._trunks)
            with Instance(data, self.recipe, precision="float32") as up:
                up.learn(as_upload(self.known))
            with state_of(settings, data) as reached:
                record.write_text(self._take_out(reached).model_dump_json())
        return Learned.model_validate_json(record.read_text())

    def _take_out(self, settings: Settings) -> Learned:
        index = Index(settings)
        live = index.live_version()
        assert live is not None
        base = index.bases[live.base]
        for graph in base.trunk_onnx, base.top_onnx:
            (self.folder / f"{graph}.onnx").write_bytes(Store(settings).get(graph))
        exemplars = [key for own in index.exemplars(base).values() for key in own]
        held_out = held_out_images(Catalog(index), live.covers, base.classes)
        return Learned(base=base, exemplars=exemplars, held_out=[*held_out])

    def _embeddings(self, files: dict[str, Path]) -> ArrayCache:
        base = self.learned.base
        activations = ArrayCache(
            self._trunks / base.trunk_onnx[:32] / "activations",
            lambda keys: self._graph(base.trunk_onnx)(
                np.stack([decode(files[key].read_bytes(), base.image_size) for key in keys])
            ),
        )
        return ArrayCache(
            self.folder / "embeddings",
            lambda keys: self._graph(base.top_onnx)(activations.read(keys)),
        )

    def _graph(self, name: str) -> Graph:
        if name not in self._graphs:
            self._graphs[name] = Engine("cpu").load((self.folder / f"{name}.onnx").read_bytes())
        return self._graphs[name]

    @property
    def _trunks(self) -> Path:
        """The workers' cache of activations, which all first versions share."""
        return self.folder.parent.resolve() / "trunks"

    def __post_init__(self) -> None:
        self._points: dict[str, Floats] = {}
        self._graphs: dict[str, Graph] = {}
