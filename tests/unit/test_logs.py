import json
import subprocess
import sys

from tests.support.processes import environment

CODE = """
import logging, os
from everclass_core.process.logs import configure_logs, log_context
from everclass_core.settings import load_settings
configure_logs(load_settings())
try:
    raise ValueError(" ".join(value for _, value in sorted(os.environ.items()) if "hush" in value))
except ValueError:
    with log_context(job_ids=[7]):
        logging.getLogger("library").exception("It broke")
"""


def test_secrets_stay_out_even_of_a_library_s_traceback():
    secrets = {"api_key": "hush1", "classify_key": "hush2", "redis_url": "redis://:hush%403@db/0"}
    env = environment(**secrets) | {"AWS_SECRET_ACCESS_KEY": "hush4"}
    result = subprocess.run([sys.executable, "-c", CODE], env=env, capture_output=True, text=True)
    entry = json.loads(result.stderr)
    assert entry["message"].endswith("ValueError: *** *** *** redis://:***@db/0")
    assert (entry["level"], entry["job_ids"]) == ("error", [7])
