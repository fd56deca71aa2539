"""What `everclass-slim` leaves out, and how to add it."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distributions
from importlib.util import find_spec
from typing import Literal

from everclass_core.errors import Unavailable

Part = Literal["service", "worker"]

# A program may well have one of a part's libraries for reasons of its own, but hardly all of these.
_SERVICE = ("bentoml", "celery", "obstore", "onnxruntime")
_LIBRARIES = {"service": _SERVICE, "worker": (*_SERVICE, "torch", "timm", "onnxscript")}
_CONTENTS = {"service": "the service's libraries", "worker": "torch and the worker's libraries"}


def require(part: Part) -> None:
    """A command calls this first, so that it does not fail halfway or in a child process."""
    if not all(map(find_spec, _LIBRARIES[part])):
        slim = any(distributions(name="everclass-slim"))
        package = f"'everclass-slim[{part}]'" if slim else "everclass"
        raise Unavailable(
            "not_installed", f"This needs {_CONTENTS[part]}: run `pip install {package}`."
        )


@contextmanager
def naming_missing_parts() -> Iterator[None]:
    """Turns a failed import of a part's libraries into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError:
        require("service")
        require("worker")
        raise
