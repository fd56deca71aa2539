"""A variant: a version's graphs in cheaper arithmetic, and what the gate found of them."""

from datetime import datetime

from pydantic import Field

from everclass_core.records import Record, Version, utc_now


class VariantVerdict(Record):
    precision: str = "int8"
    passed: bool
    message: str
    version: int = Field(description="The latest version with these graphs that was judged.")
    n: int = Field(default=0, description="Stored images on which it was compared with float32.")
    held_out: int = Field(default=0, description="How many of them were never trained on.")
    lost: int = Field(default=0, description="Images that only float32 gets right.")
    gained: int = Field(default=0, description="Images that only the variant gets right.")
    cosine: float | None = Field(default=None, description="To float32's embedding, on average.")


class VariantGraphs(Record):
    """They follow from the float32 graphs alone. No photo leaves anything in them."""

    trunk_onnx: str
    top_onnx: str
    origin: str  # the base's; variants of one origin take the same time
    probe: list[float]  # their unit embedding of the test pattern, on the worker's processor
    made_at: datetime = Field(default_factory=utc_now)


class Variant(Record):
    """Kept beside the versions, one for all that share a trunk and a top."""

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
