"""A variant: a version's graphs in cheaper arithmetic, and what the gate found of them."""

from datetime import datetime

from pydantic import Field

from everclass_core.records.record import Record, utc_now
from everclass_core.records.versions import Version

VARIANT_DTYPES = ("int8", "float16")
"""For CPUs, and for GPUs."""


class VariantVerdict(Record):
    """Whether a variant may be served, and the comparison with float32 that says so."""

    precision: str
    passed: bool
    message: str
    version: int = Field(description="The latest version with these graphs that was judged.")
    n: int = Field(description="Stored images on which it was compared with float32.")
    held_out: int = Field(description="How many of them were never trained on.")
    lost: int = Field(description="Images that only float32 gets right.")
    gained: int = Field(description="Images that only the variant gets right.")
    cosine: float | None = Field(description="To float32's embedding, on average.")


class VariantGraphs(Record):
    """A variant's trunk and top. They follow from float32 graphs alone, and from no photo."""

    trunk_onnx: str
    top_onnx: str
    origin: str  # the base's; variants of one origin take the same time
    probe: list[float]  # their unit embedding of the test pattern, on the worker's processor
    made_at: datetime = Field(default_factory=utc_now)


class Variant(Record):
    """Graphs with their verdict, kept once for all versions with the same trunk and top."""

    graphs: VariantGraphs | None
    verdict: VariantVerdict
    revision: int  # of the catalog, when it was judged
    final: bool = False  # these graphs can have none, whatever the head and the images

    @property
    def servable(self) -> VariantGraphs | None:
        return self.graphs if self.verdict.passed else None

    @property
    def blobs(self) -> set[str]:
        return {self.graphs.trunk_onnx, self.graphs.top_onnx} if self.graphs else set()


def graphs_key(version: Version) -> str:
    return f"{version.trunk_onnx}:{version.top_onnx}"


def variant_key(version: Version, dtype: str) -> str:
    return graphs_key(version) if dtype == "int8" else f"{graphs_key(version)}/{dtype}"


def graphs_in(variant_key: str) -> str:
    """The `graphs_key` of the versions whose variant is stored under this key."""
    return variant_key.partition("/")[0]
