"""Failures that a user can act on. Each message says what to do next."""

from collections.abc import Mapping


class EverclassError(Exception):
    """Carries the `code` and HTTP `status` under which the API reports it."""

    status = 400
    details: Mapping[str, object] = {}  # further fields of the API's error

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class Unauthorized(EverclassError):
    status = 401


class Forbidden(EverclassError):
    status = 403


class NotFound(EverclassError):
    status = 404


class TooSlow(EverclassError):
    status = 408


class Conflict(EverclassError):
    status = 409


class TooLarge(EverclassError):
    status = 413


class UnsupportedEncoding(EverclassError):
    status = 415


class Invalid(EverclassError):
    status = 422


class Overloaded(EverclassError):
    status = 429


class HeadersTooLarge(EverclassError):
    status = 431


class Unavailable(EverclassError):
    status = 503


class DamagedBlob(Unavailable):
    def __init__(self, digest: str, path: str) -> None:
        super().__init__(
            "damaged_blob",
            f"The blob {path} is missing or damaged: run `everclass check --repair`, which has "
            "it made again or says what is lost.",
        )
        self.digest = digest
