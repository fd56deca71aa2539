"""How learning tells its caller where it stands."""

from collections.abc import Iterator
from typing import Protocol


class Report(Protocol):
    def __call__(self, stage: str, done: int, total: int, loss: float | None = None) -> None: ...


def silent(stage: str, done: int, total: int, loss: float | None = None) -> None:
    """Reports nothing, for callers who do not watch."""


def chunks(total: int, size: int, stage: str, report: Report) -> Iterator[slice]:
    for start in range(0, total, size):
        report(stage, start, total)
        yield slice(start, min(start + size, total))
    report(stage, total, total)
