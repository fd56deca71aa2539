from fastapi import APIRouter

from everclass_core.index.actions import suspects
from everclass_core.index.transactions.schema import State
from everclass_core.records.review import Confirmed, ImageIds, SuspectPage
from everclass_serving.context import Ctx
from everclass_serving.routes.common import LISTING, Actor, Limit
from everclass_serving.routes.review import Position

router = APIRouter(prefix="/suspects", tags=["suspects"])


@router.get("", dependencies=[LISTING])
def list_suspects(context: Ctx, cursor: Position = 1, limit: Limit = 100) -> SuspectPage:
    """Stored images whose label is probably wrong, the likeliest mistake first."""
    ranking = context.index.suspects.get()

    def read(state: State) -> SuspectPage:
        rest = [*suspects.still_suspect(state, ranking.suspicions if ranking else [])][cursor - 1 :]
        behind = ranking is None or ranking.basis != suspects.ranking_basis(state)
        return SuspectPage(
            items=rest[:limit],
            next=str(cursor + limit) if len(rest) > limit else None,
            pending=behind and state.current.get() is not None,
        )

    return context.index.read(read)


@router.post("/confirm")
def confirm_labels(context: Ctx, actor: Actor, body: ImageIds) -> Confirmed:
    """Mark labels as right: the images are not suspected again unless they get another."""
    suspects.confirm(context.index, body.images, actor)
    return Confirmed(confirmed=len(set(body.images)))
