"""The parameters of an action that can be previewed."""

from typing import Annotated

from fastapi import Depends, Query

from everclass_core.index.actions.previews import Terms

DryRun = Annotated[bool, Query(description="Only say what would change.")]
_Expect = Annotated[
    str | None,
    Query(
        max_length=64,
        description="A dry run's `expect`. If the outcome would now differ, the answer is 409.",
    ),
]


async def _terms(dry_run: DryRun = False, expect: _Expect = None) -> Terms:
    return Terms(dry_run, expect)


Previewed = Annotated[Terms, Depends(_terms)]
