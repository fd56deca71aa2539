"""Trying a version beside the live one."""

from everclass.calls.connection import Connection
from everclass_core.records.trials import TrialReport


class TrialCalls(Connection):
    def start_trial(self, version: int, share: float = 0) -> TrialReport:
        """Lets a kept version answer a share of requests. With 0 it is only compared."""
        return self._call(TrialReport, "PUT", "trial", json={"version": version, "share": share})

    def trial(self) -> TrialReport:
        return self._call(TrialReport, "GET", "trial")

    def stop_trial(self) -> TrialReport:
        return self._call(TrialReport, "DELETE", "trial")
