from fastapi import APIRouter

from everclass_core.api.answers import Threshold, WantedPrecision
from everclass_core.index.actions.control import set_precision
from everclass_core.index.transactions.schema import State
from everclass_core.index.versions.freshness import is_behind
from everclass_serving.context import Ctx
from everclass_serving.routes.common import Actor, follow_up

router = APIRouter(prefix="/threshold", tags=["threshold"])


@router.get("")
def get_threshold(context: Ctx) -> Threshold:
    """The precision that is asked of accepted answers, and what the live version can promise."""

    def read(state: State) -> Threshold:
        live = state.live_version()
        return Threshold(
            precision=state.precision.get(),
            version=live.id if live else None,
            promise=live.calibration.promise if live else None,
            pending=is_behind(state),
        )

    found = context.index.read(read)
    context.switcher.catch_up()
    return found


@router.put("")
def set_threshold(context: Ctx, actor: Actor, body: WantedPrecision) -> Threshold:
    """Each version works out its own threshold for it, the live one within seconds."""
    set_precision(context.index, body.precision, actor)
    follow_up(context)
    return get_threshold(context)


@router.delete("")
def clear_threshold(context: Ctx, actor: Actor) -> Threshold:
    """Accept every answer that is not `unknown`."""
    set_precision(context.index, None, actor)
    follow_up(context)
    return get_threshold(context)
