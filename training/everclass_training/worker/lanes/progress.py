"""One progress figure for a lane's work, from its place in the current stage."""

from everclass_core.records.jobs import Lane, Progress

# Rough shares of the time, with the default recipe on a CPU.
_SPANS: dict[Lane, dict[str, tuple[float, float]]] = {
    Lane.HEAD: {"embedding": (0, 0.85), "evaluating": (0.85, 0.99)},
    Lane.PHASE: {
        "planning": (0, 0.02),
        "reading": (0.02, 0.04),
        "preparing": (0.04, 0.14),
        "training": (0.14, 0.80),
        "herding": (0.80, 0.91),
        "finetuning": (0.91, 0.92),
        "exporting": (0.92, 0.95),
        "embedding": (0.95, 0.96),
        "evaluating": (0.96, 0.99),
    },
}


def overall_progress(lane: Lane, stage: str, done: int, total: int) -> Progress:
    start, end = _SPANS[lane][stage]
    return Progress(stage=stage, fraction=round(start + (end - start) * done / max(1, total), 3))
