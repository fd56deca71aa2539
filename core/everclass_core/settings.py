"""Every setting, read from `EVERCLASS_*` variables. docs/settings.md explains them."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    Field,
    HttpUrl,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from everclass_core.errors import Invalid
from everclass_core.process.service_size import processes_needed

Device = Literal["auto", "cpu", "cuda"]

GIB = 2**30

_ORIGIN = r"[a-z][a-z0-9+.-]*://[^/*\s]+/?"
_WEBHOOK_SECRET = r"whsec_([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"


def _default_work_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "everclass"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="EVERCLASS_", env_ignore_empty=True, frozen=True)

    redis_url: SecretStr | None = None
    blob_url: str | None = None
    namespace: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")] = "everclass"
    work_dir: Path = Field(default_factory=_default_work_dir)
    device: Device = "auto"
    precision: Literal["auto", "float32", "float16", "int8"] = "auto"
    cores: PositiveInt | None = None
    log_format: Literal["json", "text"] = "json"

    api_key: SecretStr | None = None
    classify_key: SecretStr | None = None
    no_auth: bool = False
    allowed_origins: str = ""
    shutdown_seconds: PositiveInt = 5
    service_processes: NonNegativeInt = Field(default=0, validate_default=True)
    max_waiting_requests: PositiveInt = 128
    loaded_tops: PositiveInt = 32
    idle_seconds: PositiveFloat = 600
    max_upload_bytes: PositiveInt = 20 * GIB
    max_unpacked_bytes: PositiveInt = 40 * GIB
    max_entries: PositiveInt = 500_000
    max_image_bytes: PositiveInt = 256 * 2**20
    max_image_pixels: PositiveInt = 250_000_000
    max_label_length: PositiveInt = 200

    feedback_group: PositiveInt = 50
    feedback_wait_seconds: PositiveFloat = 3600

    review_size: NonNegativeInt = 0
    review_bytes: PositiveInt = 2 * GIB
    review_seconds: PositiveFloat = 14 * 24 * 3600

    webhook_url: HttpUrl | None = None
    webhook_secret: SecretStr | None = Field(default=None, validate_default=True)

    recipe: str | None = None
    worker_name: str | None = None
    max_forgetting: NonNegativeFloat = 10
    lease_seconds: PositiveFloat = 15
    trainer_idle_seconds: NonNegativeFloat = 600
    memory_budget_gb: NonNegativeFloat = 2
    cache_gb: NonNegativeFloat = 20
    keep_versions: PositiveInt = 50
    keep_bytes: NonNegativeInt = GIB // 2
    retain: Literal["all", "exemplars"] = "all"
    collect_after_seconds: PositiveFloat = 24 * 3600

    @field_validator("service_processes")
    @classmethod
    def _to_fit_the_machine(cls, processes: int, info: ValidationInfo) -> int:
        return processes or processes_needed(info.data.get("device", "auto"))

    @field_validator("allowed_origins")
    @classmethod
    def _names_each_origin(cls, origins: str) -> str:
        if origins and not all(re.fullmatch(_ORIGIN, each.strip()) for each in origins.split(",")):
            raise ValueError("it takes origins such as https://shop.example, separated by commas")
        return origins

    @field_validator("classify_key")
    @classmethod
    def _beside_a_managing_key(
        cls, key: SecretStr | None, info: ValidationInfo
    ) -> SecretStr | None:
        if key is not None and info.data.get("api_key") in (None, key):
            raise ValueError("it needs another EVERCLASS_API_KEY beside it")
        return key

    @field_validator("webhook_secret")
    @classmethod
    def _signs_the_webhook(cls, secret: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        usable = secret and re.fullmatch(_WEBHOOK_SECRET, secret.get_secret_value())
        if info.data.get("webhook_url") and not usable:
            raise ValueError("a webhook needs `whsec_` and then `openssl rand -base64 24` here")
        return secret


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = "; ".join(
            f"EVERCLASS_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors()
        )
        raise Invalid("bad_setting", f"Fix or unset {faults}.") from None
