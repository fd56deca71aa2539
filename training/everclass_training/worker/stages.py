"""One progress figure for a job, from its place in the current stage."""

from everclass_core.records import Progress

# Rough shares of a phase with the default recipe on a CPU.
_SPANS = {
    "reading": (0.02, 0.25),
    "preparing": (0.25, 0.33),
    "training": (0.33, 0.80),
    "herding": (0.80, 0.88),
    "finetuning": (0.88, 0.89),
    "exporting": (0.89, 0.92),
    "evaluating": (0.92, 0.99),
}


def overall_progress(stage: str, done: int, total: int) -> Progress:
    start, end = _SPANS[stage]
    return Progress(stage=stage, fraction=round(start + (end - start) * done / max(1, total), 3))
