"""A typed client for the HTTP API."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx
from pydantic import ValidationError

from everclass.packing import Source, check_readable, pack_files, pack_path
from everclass_core.api import Classification, ClassInfo, ErrorBody, ModelInfo, Page, Status
from everclass_core.errors import EverclassError, Invalid, Unavailable
from everclass_core.records import Batch, Job, Record, Split

DEFAULT_URL = "http://127.0.0.1:3000"

Answer = TypeVar("Answer", bound=Record)


class Client:
    """Raises `EverclassError`, with the API's `code`, `message` and `status`."""

    def __init__(self, url: str | None = None, *, api_key: str | None = None) -> None:
        self.url = url or os.environ.get("EVERCLASS_URL") or DEFAULT_URL
        if "://" not in self.url:
            self.url = f"http://{self.url}"
        key = api_key or os.environ.get("EVERCLASS_API_KEY")
        try:
            self._http = httpx.Client(
                base_url=self.url,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=httpx.Timeout(300, connect=5),
                mounts={"all://127.0.0.1": None, "all://localhost": None},  # never by proxy
            )
        except httpx.InvalidURL as error:
            raise Invalid("bad_url", f"Fix the URL {self.url}: {error}.") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def classify(self, *images: str | Path | bytes, top_k: int = 5) -> Classification:
        files = []
        for position, image in enumerate(images):
            if isinstance(image, bytes):
                files.append(("files", (f"image-{position}", image)))
            else:
                check_readable(Path(image))
                files.append(("files", (str(image), Path(image).read_bytes())))
        return self._call(Classification, "POST", "classify", files=files, params={"top_k": top_k})

    def upload(
        self,
        source: str | Path | Mapping[str, Source],
        *,
        label: str | None = None,
        split: Split = "train",
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Batch:
        """Send a folder, an archive, an image, or files by name, as in `{"pear/1.jpg": data}`."""
        body = pack_files(source) if isinstance(source, Mapping) else pack_path(Path(source))

        def chunks() -> Iterator[bytes]:
            sent = 0
            for chunk in body.chunks:
                yield chunk
                sent += len(chunk)
                if on_progress:
                    on_progress(sent, body.size)

        return self._call(
            Batch,
            "POST",
            "batches",
            params={"split": split} | ({} if label is None else {"label": label}),
            content=chunks(),
            headers={"Content-Length": str(body.size), "Content-Type": "application/octet-stream"},
            timeout=httpx.Timeout(None, connect=5),  # every image is checked before the answer
        )

    def wait(self, job: int, *, on_progress: Callable[[Job], None] | None = None) -> Job:
        """Returns once the job is neither queued nor running. Sits out a minute's outage."""
        answered_at = time.monotonic()
        while True:
            try:
                found = self.job(job)
            except EverclassError as error:
                if error.status != 503 or time.monotonic() - answered_at > 60:
                    raise
            else:
                answered_at = time.monotonic()
                if on_progress:
                    on_progress(found)
                if found.state not in ("queued", "running"):
                    return found
            time.sleep(0.3)

    def status(self) -> Status:
        return self._call(Status, "GET", "status")

    def job(self, job: int) -> Job:
        return self._call(Job, "GET", f"jobs/{job}")

    def jobs(self) -> list[Job]:
        return self._list(Page[Job], "jobs")

    def cancel(self, job: int) -> Job:
        return self._call(Job, "POST", f"jobs/{job}/cancel")

    def retry(self, job: int) -> Job:
        return self._call(Job, "POST", f"jobs/{job}/retry")

    def batches(self) -> list[Batch]:
        return self._list(Page[Batch], "batches")

    def classes(self) -> list[ClassInfo]:
        return self._list(Page[ClassInfo], "classes")

    def model(self, version: int | None = None) -> ModelInfo:
        """The given version, or the live one."""
        return self._call(ModelInfo, "GET", f"models/{'current' if version is None else version}")

    def models(self) -> list[ModelInfo]:
        return self._list(Page[ModelInfo], "models")

    def promote(self, version: int) -> ModelInfo:
        return self._call(ModelInfo, "POST", f"models/{version}/promote")

    def rollback(self) -> ModelInfo:
        return self._call(ModelInfo, "POST", "models/rollback")

    def _list(self, page_type: type[Page[Answer]], route: str) -> list[Answer]:
        page = self._call(page_type, "GET", route)
        items = list(page.items)
        while page.next is not None:
            page = self._call(page_type, "GET", route, params={"cursor": page.next})
            items.extend(page.items)
        return items

    def _call(self, answer: type[Answer], method: str, route: str, **options: Any) -> Answer:
        try:
            response = self._http.request(method, f"/v1/{route}", **options)
        except httpx.TransportError as error:
            raise Unavailable(
                "unreachable",
                f"No answer from {self.url} ({error}): start `everclass up`, or give the "
                "service's address with --url or EVERCLASS_URL.",
            ) from error
        try:
            if response.is_success:
                return answer.model_validate_json(response.content)
            problem = ErrorBody.model_validate_json(response.content).error
            failure = EverclassError(problem.code, problem.message)
        except ValidationError:
            failure = EverclassError(
                "unexpected_answer",
                f"{self.url} gave an unexpected answer (HTTP {response.status_code}): check that "
                "it is an Everclass service, and its log.",
            )
        failure.status = response.status_code
        raise failure
