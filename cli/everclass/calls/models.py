"""Versions."""

from collections.abc import Iterable
from pathlib import Path

from everclass.calls.connection import Connection
from everclass_core.api.answers import ModelInfo, Outputs, Page
from everclass_core.api.edits import Switched, Versions
from everclass_core.records.scores import Breakdown


class ModelCalls(Connection):
    def model(self, version: int | None = None) -> ModelInfo:
        """The given version, or the live one."""
        return self._call(ModelInfo, "GET", f"models/{'current' if version is None else version}")

    def models(self) -> list[ModelInfo]:
        return self._list(Page[ModelInfo], "models")

    def promote(
        self, version: int, *, dry_run: bool = False, expect: int | str | None = None
    ) -> Switched:
        """Make a version live. `expect` is a dry run's, or the version that must be live now."""
        params = _switch_params(dry_run, expect)
        return self._call(Switched, "POST", f"models/{version}/promote", params=params)

    def rollback(self, *, dry_run: bool = False, expect: int | str | None = None) -> Switched:
        """Return to the last version without the latest batch. `expect` is as for `promote`."""
        params = _switch_params(dry_run, expect)
        return self._call(Switched, "POST", "models/rollback", params=params)

    def retire(self, versions: Iterable[int]) -> Versions:
        """Give up versions' weights for good."""
        return self._call(Versions, "POST", "models/retire", json={"versions": [*versions]})

    def breakdown(self, version: int | None = None) -> Breakdown:
        return self._call(Breakdown, "GET", f"models/{self.model(version).version}/breakdown")

    def export(
        self,
        file: str | Path,
        version: int | None = None,
        *,
        outputs: Outputs = "all",
        int8: bool = False,
    ) -> ModelInfo:
        """Write the given version, or the live one, as an ONNX file that needs nothing else."""
        model = self.model(version)
        reply = self._request(
            "GET", f"models/{model.version}/onnx", params={"outputs": outputs, "int8": int8}
        )
        Path(file).write_bytes(reply.content)
        return model


def _switch_params(dry_run: bool, expect: int | str | None) -> dict[str, int | str]:
    return {"dry_run": dry_run} | ({} if expect is None else {"expect": expect})
