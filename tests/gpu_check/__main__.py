import os
import signal
import sys

from everclass_core.process.telemetry import disable_telemetry

LIMIT_SECONDS = 560  # leaves time to stop the servers within ten minutes


def give_up(*_):
    sys.exit(f"FAILED: not done after {LIMIT_SECONDS} s. Name fewer recipes, as in ARGS=default.")


signal.signal(signal.SIGALRM, give_up)
signal.alarm(LIMIT_SECONDS)
disable_telemetry()
for name in [name for name in os.environ if name.startswith("EVERCLASS_")]:
    del os.environ[name]  # a developer's own instance must stay out of reach
os.environ["HF_HUB_OFFLINE"] = "1"

from tests.gpu_check.report import main  # noqa: E402

sys.exit(main(sys.argv[1:]))
