"""Starting the BentoML server, after checking what would otherwise leave its port hanging."""

import errno
import ipaddress
import os
import socket

from everclass_core.errors import Invalid, Unavailable
from everclass_core.process.leftovers import scratch_folder
from everclass_core.process.logs import configure_logs
from everclass_core.process.telemetry import disable_telemetry
from everclass_core.settings import Settings

PARENT_PID_VARIABLE = "_EVERCLASS_PARENT_PID"


def check_address(host: str, port: int, settings: Settings) -> str:
    """Returns the IP address to listen on."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, kind, _, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        ip = str(address[0])
        if not (ipaddress.ip_address(ip).is_loopback or settings.api_key or settings.no_auth):
            raise Invalid(
                "no_api_key",
                f"Anyone who reaches {host} could change the model: set EVERCLASS_API_KEY, "
                "or pass --no-auth.",
            )
        with socket.socket(family, kind) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = (
                f"Port {port} is in use: stop what listens there, or choose another with --port."
            )
        else:
            message = f"Cannot listen on {host}:{port} ({error.strerror}): change --host or --port."
        raise Unavailable("bad_address", message) from None
    return ip


def run_service(settings: Settings, ip: str, port: int) -> None:
    disable_telemetry()
    from everclass_core.blobs.store import Store
    from everclass_core.inference.engine import Engine

    configure_logs(settings)
    Engine(settings.device)
    Store(settings).index.check()
    (settings.work_dir / "spool").mkdir(parents=True, exist_ok=True)
    # BentoML wipes parts of its home at start, so each instance has its own.
    with scratch_folder("bentoml-", settings.work_dir) as home:
        os.environ["BENTOML_HOME"] = home
        os.environ[PARENT_PID_VARIABLE] = str(os.getpid())
        from everclass_serving.bentoml_private import serve

        configure_logs(settings)  # again, since BentoML sets up its own
        serve("everclass_serving.service:Everclass", home, ip, port, settings.shutdown_seconds)
