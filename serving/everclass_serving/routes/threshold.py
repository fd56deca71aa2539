from fastapi import APIRouter

from everclass_core.api.evidence import Threshold, WantedThreshold
from everclass_core.index.actions import control
from everclass_core.index.transactions.schema import State
from everclass_core.index.versions.freshness import is_behind
from everclass_serving.context import Ctx
from everclass_serving.routes.common import Actor, follow_up

router = APIRouter(prefix="/threshold", tags=["threshold"])


@router.get("")
def get_threshold(context: Ctx) -> Threshold:
    """What is asked of accepted answers, and what the live version can promise."""

    def read(state: State) -> Threshold:
        live, wanted = state.live_version(), (state.precision.get(), state.confidence.get())
        promise = live.calibration.promise if live else None
        return Threshold(
            precision=wanted[0],
            confidence=wanted[1],
            is_in_force=not live
            or wanted == (promise and promise.precision, live.calibration.floor),
            version=live.id if live else None,
            promise=promise,
            pending=is_behind(state),
        )

    found = context.index.read(read)
    context.switcher.catch_up()
    return found


@router.put("")
def set_threshold(context: Ctx, actor: Actor, body: WantedThreshold) -> Threshold:
    """Replace the default floor for `accepted`, in the live version within seconds.

    Each version works out its own threshold for a precision, or else keeps the default floor.
    """
    control.set_threshold(context.index, body.precision, body.confidence, actor)
    follow_up(context)
    return get_threshold(context)


@router.delete("")
def clear_threshold(context: Ctx, actor: Actor) -> Threshold:
    """Return to the default floor: a confidence of 0.8, and more beside a class of few photos."""
    control.set_threshold(context.index, None, None, actor)
    follow_up(context)
    return get_threshold(context)
