"""Jobs, and control of learning."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

from everclass.calls.connection import Connection
from everclass_core.api.answers import (
    Page,
    Status,
)
from everclass_core.errors import EverclassError
from everclass_core.records.jobs import Job
from everclass_core.records.log import LogEntry


class LearningCalls(Connection):
    def wait(
        self, job: int, *, quick: bool = False, on_progress: Callable[[Job], None] | None = None
    ) -> Job:
        """Waits until the job is neither queued nor running or, with `quick`, has a live quick
        version.

        Sits out a minute's outage.
        """
        answered_at, patience = time.monotonic(), 0.0
        while True:
            asked_at = time.monotonic()
            try:
                found = self.job(job, wait=patience)
            except EverclassError as error:
                if error.status != 503 or time.monotonic() - answered_at > 60:
                    raise
            else:
                answered_at = time.monotonic()
                if on_progress:
                    on_progress(found)
                served = found.quick is not None and found.quick.outcome == "promoted"
                if found.state not in ("queued", "running") or (quick and served):
                    return found
            time.sleep(max(0, asked_at + patience - time.monotonic()))
            patience = 0.3

    def status(self) -> Status:
        return self._call(Status, "GET", "status")

    def job(self, job: int, *, wait: float = 0) -> Job:
        """One job, after waiting up to `wait` seconds for its quick version or its end."""
        return self._call(Job, "GET", f"jobs/{job}", params={"wait": wait} if wait else None)

    def jobs(self) -> list[Job]:
        return self._list(Page[Job], "jobs")

    def cancel(self, job: int) -> Job:
        return self._call(Job, "POST", f"jobs/{job}/cancel")

    def retry(self, job: int) -> Job:
        return self._call(Job, "POST", f"jobs/{job}/retry")

    def held(self) -> list[Job]:
        """The jobs whose batches are held because their labels look swapped; see `disputes`."""
        return self._list(Page[Job], "held")

    def confirm_held(self, job: int) -> Job:
        """Learn a held job's batch as it is labelled."""
        return self._call(Job, "POST", f"held/{job}/confirm")

    def relabel_held(self, job: int) -> Job:
        """Give a held job's disputed photos the suggested labels, and learn its batch."""
        return self._call(Job, "POST", f"held/{job}/relabel")

    def pause(self) -> Status:
        return self._call(Status, "POST", "pause")

    def resume(self) -> Status:
        return self._call(Status, "POST", "resume")

    def rebuild(self, recipe: str | dict[str, Any] | None = None) -> Job:
        """Trains again from the start.

        `recipe` is a built-in one's name, or the tables of a recipe file.
        """
        return self._call(Job, "POST", "rebuild", json={"recipe": recipe})

    def log(
        self,
        *,
        key: str | None = None,
        action: str | None = None,
        actor: str | None = None,
        image: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[LogEntry]:
        """The entries that match every filter given. A time without a zone is local."""
        times = {"since": since, "until": until}
        filters = {"key": key, "action": action, "actor": actor, "image": image}
        filters |= {name: at.astimezone().isoformat() for name, at in times.items() if at}
        return self._list(Page[LogEntry], "log", **{k: v for k, v in filters.items() if v})
