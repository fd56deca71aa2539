"""Turns off what dependencies would report to their makers."""

import os

# Each library reads its switch when it is imported. BentoML does not honour "1".
_SWITCHES = {
    "BENTOML_DO_NOT_TRACK": "True",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def disable_telemetry() -> None:
    os.environ.update(_SWITCHES)
