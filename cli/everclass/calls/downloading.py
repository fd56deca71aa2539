"""Getting the images back out."""

import tarfile
from pathlib import Path
from tempfile import TemporaryFile

import httpx

from everclass.calls.connection import Connection
from everclass_core.api.answers import MISSING_LIST, Downloaded
from everclass_core.errors import Conflict, Invalid, Unavailable


class DownloadCalls(Connection):
    def download(self, folder: str | Path) -> Downloaded:
        """Write every image in use to a new or empty folder."""
        target = Path(folder)
        try:
            target.mkdir(parents=True, exist_ok=True)
            if any(target.iterdir()):
                raise Conflict("not_empty", f"{target} is not empty: name a new folder.")
            # Whole before any of it is unpacked, so that a cut leaves no part that looks complete.
            with (
                TemporaryFile(dir=target) as spool,
                self._http.stream("GET", "/v1/download") as reply,
            ):
                if not reply.is_success:
                    reply.read()
                    raise self._failure(reply)
                spool.writelines(reply.iter_bytes())
                spool.seek(0)
                with tarfile.open(fileobj=spool) as tar:
                    tar.extractall(target, filter="data")
        except httpx.TransportError as error:
            message = f"The download from {self.url} failed ({error}): try again."
            raise Unavailable("unreachable", message) from error
        except OSError as error:
            advice = f"Cannot write to {target} ({error.strerror}): choose another place."
            raise Invalid("bad_file", advice) from None
        listed = target / MISSING_LIST
        missing = listed.read_text(encoding="utf-8").splitlines() if listed.exists() else []
        return Downloaded(images=int(reply.headers["X-Images"]) - len(missing), missing=missing)
