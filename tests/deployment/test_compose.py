"""What the Compose files give to each container."""

import subprocess

import pytest
from redis import AuthenticationError, Redis

from everclass_core.settings import Settings
from tests.support.compose import KEY, SECRETS, Cluster, compose_config

pytestmark = pytest.mark.deployment


def test_every_container_is_pinned_checked_unprivileged_and_on_loopback():
    services = compose_config("docker-compose.yml")
    lasting = {"redis", "s3", "service", "worker", "prometheus", "grafana"}
    assert services.keys() == lasting | {"s3-sync", "tools"}
    for name in lasting:
        assert services[name]["healthcheck"]["test"]
        assert services[name]["stop_grace_period"] in ("30s", "1m0s")
    for name, spec in services.items():
        built = name in ("service", "worker", "tools")
        assert built or spec["image"].partition(":")[2].lstrip("v")[0].isdigit()
        assert spec["user"] not in ("root", "0")
        assert {port["host_ip"] for port in spec.get("ports", [])} <= {"127.0.0.1"}
        assert "deploy" not in spec


def test_the_override_gives_gpus_to_the_service_and_the_worker():
    services = compose_config("docker-compose.yml", "docker-compose.gpu.yml")
    with_gpu = {name: spec for name, spec in services.items() if "deploy" in spec}
    devices = {name: spec["environment"]["EVERCLASS_DEVICE"] for name, spec in with_gpu.items()}
    assert devices == {"service": "cuda", "worker": "cuda"}


def test_only_the_override_takes_torch_with_cuda():
    def index(*more):
        return compose_config("docker-compose.yml", *more)["worker"]["build"]["args"]["TORCH_INDEX"]

    assert index().endswith("/cpu")
    assert index("docker-compose.gpu.yml") == "https://pypi.org/simple"


def test_every_setting_in_the_env_file_reaches_a_container():
    names = {f"EVERCLASS_{name.upper()}" for name in Settings.model_fields.keys() - {"work_dir"}}
    services = compose_config("docker-compose.yml", **dict.fromkeys(names, "given"))
    passed = services["service"]["environment"] | services["worker"]["environment"]
    assert {name for name in names if passed.get(name) != "given"} == set()


def test_a_secret_reaches_only_the_containers_that_need_it():
    needs = {
        "EVERCLASS_API_KEY": {"service"},
        "EVERCLASS_CLASSIFY_KEY": {"service"},
        "EVERCLASS_METRICS_KEY": {"prometheus"},
        "EVERCLASS_WEBHOOK_SECRET": {"worker"},
        "HF_TOKEN": {"worker"},
        "REDIS_PASSWORD": {"redis", "service", "worker", "tools"},
        "S3_SECRET": {"s3", "service", "worker", "tools"},
        "BACKUP_AWS_SECRET_ACCESS_KEY": {"tools"},
        "GRAFANA_PASSWORD": {"grafana"},
    }
    services = compose_config("docker-compose.yml", **{name: f"<{name}>" for name in needs})
    for secret, holders in needs.items():
        assert {name for name, spec in services.items() if f"<{secret}>" in str(spec)} == holders


def test_prometheus_has_a_key_but_no_port():
    prometheus = compose_config("docker-compose.yml")["prometheus"]
    assert prometheus["environment"] == {"SCRAPE_KEY": KEY}
    assert "ports" not in prometheus


@pytest.mark.parametrize("password", [SECRETS["REDIS_PASSWORD"], ""])
def test_redis_has_a_password_even_if_the_env_file_gives_none(tmp_path, password):
    with Cluster(tmp_path, REDIS_PASSWORD=password) as cluster:
        url = cluster.start_redis()
        port = Redis.from_url(url).config_get("port")["port"]
        with pytest.raises(AuthenticationError):
            Redis("127.0.0.1", port).ping()
        _, check = compose_config("docker-compose.yml")["redis"]["healthcheck"]["test"]
        check = check.replace("redis-cli", f"redis-cli -p {port}")
        subprocess.run(check, shell=True, env=cluster.environment("redis"), check=True)
