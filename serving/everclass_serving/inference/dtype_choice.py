"""Which graphs this process serves for a version: its own, or a variant that passed the gate."""

import logging
from dataclasses import dataclass

import numpy as np

from everclass_core.errors import DamagedBlob, Unavailable
from everclass_core.imaging.patterns import probe_image
from everclass_core.index.stores.damage_reports import DamageReports
from everclass_core.index.transactions.index import Index
from everclass_core.inference.head import unit
from everclass_core.inference.loading import LoadedModel, ModelLoader
from everclass_core.inference.timings import Timings, speed_up
from everclass_core.records.variants import VARIANT_DTYPES, Variant, VariantGraphs
from everclass_core.records.versions import Version
from everclass_core.settings import Settings

log = logging.getLogger(__name__)

_WORTH_IT = 1.1  # times as fast
_MIN_COSINE_TO_WORKER = 0.97  # processors round floats differently, and 8 bits magnify that


@dataclass(frozen=True)
class DtypeChoice:
    """A loaded model, the dtype of its graphs, and why that was chosen."""

    model: LoadedModel
    dtype: str
    reason: str
    variant: Variant | None  # as it stood when the choice was made
    variant_trunk: str | None = None
    provisional: bool = False  # another try may give a better one


class DtypeChooser:
    """Loads a version's variant if that is allowed, sound and faster here, else its own graphs."""

    def __init__(self, settings: Settings, index: Index, loader: ModelLoader) -> None:
        self._pinned = settings.precision
        self._index = index
        self._loader = loader
        self._timings = Timings(settings.work_dir / "timings")
        self._unfit: tuple[VariantGraphs, str] | None = None

    @property
    def _dtype(self) -> str:
        """That of the variant which this process would serve."""
        if self._pinned in VARIANT_DTYPES:
            return self._pinned
        return "float16" if self._loader.engine.has_gpu else "int8"

    def variant_of(self, version: Version) -> Variant | None:
        """The variant on which a choice for this version would now rest."""
        return self._index.variants.of(version, self._dtype)

    def choose(
        self, version: Version, present: DtypeChoice | None, *, may_time: bool
    ) -> DtypeChoice:
        """Loads and warms a version. Raises only if its own graphs are needed, and fail."""
        variant, own = self.variant_of(version), self._index.bases[version.base].dtype
        try:
            return self._variant(version, own, variant, present, may_time)
        except _Declined as declined:
            reason, provisional = str(declined), declined.for_now
        return DtypeChoice(
            self._loader.load(version), own, reason, variant, provisional=provisional
        )

    def _variant(
        self,
        version: Version,
        own: str,
        variant: Variant | None,
        present: DtypeChoice | None,
        may_time: bool,
    ) -> DtypeChoice:
        if own != "float32":
            raise _Declined(f"The recipe asks for {own}.")
        if self._pinned == "float32":
            raise _Declined("EVERCLASS_PRECISION asks for float32.")
        if (promise := version.calibration.promise) and promise.verdict == "promised":
            raise _Declined("The promise of precision was shown in float32.")
        dtype = self._dtype
        if variant is None:
            same_trunk = present and present.model.version.trunk_onnx == version.trunk_onnx
            if present and same_trunk and (trunk := present.variant_trunk):
                reason = f"The trunk stays in {dtype} while a worker judges the new top."
                return DtypeChoice(
                    self._loader.load(version, trunk), f"{dtype}+float32", reason, None, trunk
                )
            where = " It takes one with a GPU." if dtype == "float16" else ""
            raise _Declined(f"No worker has judged {dtype} yet.{where}")
        if (graphs := variant.servable) is None:
            raise _Declined(variant.verdict.message)
        if self._pinned == dtype:
            model, why = self._load(version, graphs), "EVERCLASS_PRECISION asks for it."
        else:
            model, why = self._load_if_faster(version, graphs, may_time)
        return DtypeChoice(
            model, dtype, f"{variant.verdict.message} {why}", variant, graphs.trunk_onnx
        )

    def _load_if_faster(
        self, version: Version, graphs: VariantGraphs, may_time: bool
    ) -> tuple[LoadedModel, str]:
        if (ratio := self._timings.find(graphs)) is None:
            if not may_time:
                raise _Declined(f"{self._dtype} has yet to be timed here.", for_now=True)
            cheap, usual = self._load(version, graphs), self._loader.load(version)
            images = cheap.batch_size if cheap.on_cuda else 1
            pixels = probe_image(version.preprocessing.size).repeat(images, axis=0)
            timed = speed_up(
                lambda: usual.embed(pixels), lambda: cheap.embed(pixels), cheap.on_cuda
            )
            ratio = self._timings.keep(graphs, timed)
        if ratio < _WORTH_IT:
            raise _Declined(f"{self._dtype} is only {ratio:.2f} times as fast as float32 here.")
        return self._load(version, graphs), f"It is {ratio:.2f} times as fast as float32 here."

    def _load(self, version: Version, graphs: VariantGraphs) -> LoadedModel:
        """Loads a variant, provided that it computes here what it did on the gate's processor."""
        if self._unfit and self._unfit[0] == graphs:
            raise _Declined(self._unfit[1])
        try:
            model = self._loader.load(version, graphs.trunk_onnx, graphs.top_onnx)
            cosine = unit(self._loader.probe(model))[0] @ np.array(graphs.probe)
            if cosine >= _MIN_COSINE_TO_WORKER:
                return model
            fault = f"gives other results here than on the worker (a cosine of {cosine:.3f})."
        except Exception as error:  # ONNX Runtime's exceptions share no base class
            fault = f"does not load. {error}"
            if isinstance(error, DamagedBlob):
                DamageReports(self._index).add([error.digest])
            if isinstance(error, Unavailable) and error.code != "bad_model":
                raise _Declined(f"{self._dtype} {fault}", for_now=True) from error
        fault = f"{self._dtype} {fault}"
        log.warning("%s", fault)
        self._unfit = graphs, fault
        raise _Declined(fault)


class _Declined(Exception):
    """Why no variant is served."""

    def __init__(self, reason: str, *, for_now: bool = False) -> None:
        super().__init__(reason)
        self.for_now = for_now
