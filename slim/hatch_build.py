"""Builds `everclass` and `everclass-slim` from the one pyproject.toml at the repository's root.

Each carries all of the code. If one depended on the other, pip could not install it from a clone
or a git URL without finding that other one in an index.
"""

import runpy
import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

_IN_SDIST = "repository"  # an sdist cannot reach above its own folder, so it holds a copy
_DECODER = ("pi-heif", "pillow", "tifffile")

_HERE = Path(__file__).resolve().parent
_ROOT = _HERE / _IN_SDIST if (_HERE / _IN_SDIST).is_dir() else _HERE.parent
_CONFIG = tomllib.loads((_ROOT / "pyproject.toml").read_text(encoding="utf-8"))


class Requirements(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        project, groups = _CONFIG["project"], _CONFIG["dependency-groups"]
        client, service, worker = groups["client"], groups["service"], groups["worker"]
        if metadata["name"] == project["name"]:
            metadata["dependencies"] = client + service + worker
            return
        release = runpy.run_path(_ROOT / _CONFIG["tool"]["hatch"]["version"]["path"])
        metadata["version"] = release["VERSION"]
        metadata["requires-python"] = project["requires-python"]
        metadata["scripts"] = project["scripts"]
        metadata["dependencies"] = client
        metadata["optional-dependencies"] = {
            # Old releases of ONNX Runtime need NumPy 1.
            "edge": ["numpy>=1.26", *(each for each in service if each.startswith(_DECODER))],
            "service": service,
            "worker": service + worker,
            "embedded": project["optional-dependencies"]["embedded"],
        }


class Sources(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        packages = _CONFIG["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
        if self.target_name == "sdist":
            places = {path: f"{_IN_SDIST}/{path}" for path in [*packages, "pyproject.toml"]}
        else:
            places = {path: Path(path).name for path in packages}
        build_data["force_include"] |= {str(_ROOT / path): to for path, to in places.items()}
