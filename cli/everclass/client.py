"""A typed client for the HTTP API."""

import getpass
import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import ValidationError

from everclass.packing import Source, check_readable, pack_files, pack_path
from everclass_core.api import (
    Classification,
    ClassInfo,
    ErrorBody,
    Feedback,
    ImageInfo,
    ModelInfo,
    Page,
    RolledBack,
    Status,
)
from everclass_core.errors import EverclassError, Invalid, NotFound, Unavailable
from everclass_core.labels import label_identity
from everclass_core.records import Batch, Breakdown, Job, LogEntry, Record, Split

DEFAULT_URL = "http://127.0.0.1:3000"

Answer = TypeVar("Answer", bound=Record)


class Client:
    """Raises `EverclassError`, with the API's `code`, `message` and `status`."""

    def __init__(
        self, url: str | None = None, *, api_key: str | None = None, actor: str | None = None
    ) -> None:
        """`actor` is the name under which the log records this client's actions."""
        self.url = url or os.environ.get("EVERCLASS_URL") or DEFAULT_URL
        if "://" not in self.url:
            self.url = f"http://{self.url}"
        key = api_key or os.environ.get("EVERCLASS_API_KEY")
        headers = {"X-Everclass-Actor": quote(actor or _login_name())}
        try:
            self._http = httpx.Client(
                base_url=self.url,
                headers=headers | ({"Authorization": f"Bearer {key}"} if key else {}),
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
        files = [_form_file(image, position) for position, image in enumerate(images)]
        return self._call(Classification, "POST", "classify", files=files, params={"top_k": top_k})

    def feedback(self, image: str | Path | bytes, label: str, *, learn: bool = True) -> Feedback:
        params = {"label": label, "learn": learn}
        return self._call(Feedback, "POST", "feedback", files=[_form_file(image, 0)], params=params)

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

    def wait(
        self, job: int, *, quick: bool = False, on_progress: Callable[[Job], None] | None = None
    ) -> Job:
        """Until the job is neither queued nor running or, with `quick`, has a live quick version.

        Sits out a minute's outage.
        """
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
                served = found.quick is not None and found.quick.outcome == "promoted"
                if found.state not in ("queued", "running") or (quick and served):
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

    def withdraw(self, batch: int) -> Batch:
        return self._call(Batch, "POST", f"batches/{batch}/withdraw")

    def classes(self) -> list[ClassInfo]:
        return self._list(Page[ClassInfo], "classes")

    def find_class(self, which: int | str) -> ClassInfo:
        """By its id, or by its label or an alias. The methods below take either."""
        if isinstance(which, int):
            return self._call(ClassInfo, "GET", f"classes/{which}")
        for each in self.classes():
            if label_identity(which.strip()) in map(label_identity, (each.label, *each.aliases)):
                return each
        raise NotFound("not_found", f"No class is called {which!r}: see `everclass classes`.")

    def rename_class(self, which: int | str, label: str) -> ClassInfo:
        return self._call(ClassInfo, "PATCH", self._class_route(which), json={"label": label})

    def merge_class(self, which: int | str, into: int | str) -> ClassInfo:
        body = {"into": self.find_class(into).id}
        return self._call(ClassInfo, "POST", f"{self._class_route(which)}/merge", json=body)

    def remove_class(self, which: int | str) -> ClassInfo:
        return self._call(ClassInfo, "DELETE", self._class_route(which))

    def images(self, which: int | str, *, exemplars: bool = False) -> list[ImageInfo]:
        route = f"{self._class_route(which)}/images"
        return self._list(Page[ImageInfo], route, exemplars=exemplars)

    def relabel_image(self, image: str, label: str) -> ImageInfo:
        return self._call(ImageInfo, "PATCH", _image_route(image), json={"label": label})

    def delete_image(self, image: str) -> ImageInfo:
        return self._call(ImageInfo, "DELETE", _image_route(image))

    def model(self, version: int | None = None) -> ModelInfo:
        """The given version, or the live one."""
        return self._call(ModelInfo, "GET", f"models/{'current' if version is None else version}")

    def models(self) -> list[ModelInfo]:
        return self._list(Page[ModelInfo], "models")

    def promote(self, version: int) -> ModelInfo:
        return self._call(ModelInfo, "POST", f"models/{version}/promote")

    def rollback(self, *, dry_run: bool = False) -> RolledBack:
        return self._call(RolledBack, "POST", "models/rollback", params={"dry_run": dry_run})

    def breakdown(self, version: int | None = None) -> Breakdown:
        return self._call(Breakdown, "GET", f"models/{self.model(version).version}/breakdown")

    def export(self, file: str | Path, version: int | None = None) -> ModelInfo:
        """Write the given version, or the live one, as an ONNX file that needs nothing else."""
        model = self.model(version)
        Path(file).write_bytes(self._request("GET", f"models/{model.version}/onnx").content)
        return model

    def pause(self) -> Status:
        return self._call(Status, "POST", "pause")

    def resume(self) -> Status:
        return self._call(Status, "POST", "resume")

    def rebuild(self, recipe: str | dict[str, Any] | None = None) -> Job:
        """`recipe` is a built-in one's name, or the tables of a recipe file."""
        return self._call(Job, "POST", "rebuild", json={"recipe": recipe})

    def log(self) -> list[LogEntry]:
        return self._list(Page[LogEntry], "log")

    def _class_route(self, which: int | str) -> str:
        return f"classes/{self.find_class(which).id}"

    def _list(self, page_type: type[Page[Answer]], route: str, **params: Any) -> list[Answer]:
        page = self._call(page_type, "GET", route, params=params)
        items = list(page.items)
        while page.next is not None:
            page = self._call(page_type, "GET", route, params=params | {"cursor": page.next})
            items.extend(page.items)
        return items

    def _call(self, answer: type[Answer], method: str, route: str, **options: Any) -> Answer:
        response = self._request(method, route, **options)
        try:
            return answer.model_validate_json(response.content)
        except ValidationError:
            raise self._unexpected(response) from None

    def _request(self, method: str, route: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, f"/v1/{route}", **options)
        except httpx.TransportError as error:
            raise Unavailable(
                "unreachable",
                f"No answer from {self.url} ({error}): start `everclass up`, or give the "
                "service's address with --url or EVERCLASS_URL.",
            ) from error
        if response.is_success:
            return response
        try:
            problem = ErrorBody.model_validate_json(response.content).error
        except ValidationError:
            raise self._unexpected(response) from None
        failure = EverclassError(problem.code, problem.message)
        failure.status = response.status_code
        raise failure

    def _unexpected(self, response: httpx.Response) -> EverclassError:
        failure = EverclassError(
            "unexpected_answer",
            f"{self.url} gave an unexpected answer (HTTP {response.status_code}): check that it "
            "is an Everclass service, and its log.",
        )
        failure.status = response.status_code
        return failure


def _form_file(image: str | Path | bytes, position: int) -> tuple[str, tuple[str, bytes]]:
    if isinstance(image, bytes):
        return "files", (f"image-{position}", image)
    check_readable(Path(image))
    return "files", (str(image), Path(image).read_bytes())


def _image_route(image: str) -> str:
    return f"images/{quote(image, safe='')}"


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""
