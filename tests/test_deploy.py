"""The files in deploy/, judged by the tools that read them. tests/deployed starts them."""

import json
import os
import shutil
import subprocess
import sys
from unittest.mock import patch

import pytest

from dicom_node.config.loading import load
from dicom_node.schedule import worker_config
from tests.needs import missing, program
from tests.peers import ROOT

DEPLOY = ROOT / "deploy"
SECRETS = {name: f"{name}-0123456789" for name in ("REDIS_PASSWORD", "WORKER_TOKEN", "ORTHANC_PASSWORD")}

WELL = {
    'up{job="pulmonode"}': 1,
    "pulmonode_workers": 1,
    "pulmonode_broker_up": 1,
    'pulmonode_destination_up{destination="pacs"}': 1,
    'pulmonode_oldest_study_seconds{state="queued"}': 60,
    "pulmonode_queue_paused": 0,
    "pulmonode_disk_free_bytes": 5000,
    "pulmonode_disk_reserve_bytes": 1000,
    'pulmonode_alarms{kind="study-failed"}': 0,
}
TROUBLE = {
    "PulmonodeDown": {'up{job="pulmonode"}': 0},
    "PulmonodeNoWorker": {"pulmonode_workers": 0},
    "PulmonodeBrokerDown": {"pulmonode_broker_up": 0},
    "PulmonodeDestinationDown": {'pulmonode_destination_up{destination="pacs"}': 0},
    "PulmonodeQueueSlow": {'pulmonode_oldest_study_seconds{state="queued"}': 1000},
    "PulmonodeQueuePaused": {"pulmonode_queue_paused": 1},
    "PulmonodeDiskFull": {"pulmonode_disk_free_bytes": 900},
    "PulmonodeAlarm": {'pulmonode_alarms{kind="study-failed"}': 1},
}


def run(*command, check=True, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("name", ["pulmonode.service", "pulmonode-worker.service"])
def test_systemd_accepts_the_unit_and_finds_it_confined(tmp_path, name):
    unit = tmp_path / name
    unit.write_text((DEPLOY / "systemd" / name).read_text().replace("/opt/pulmonode", sys.prefix))
    assert name not in run(program("systemd-analyze"), "verify", unit).stderr
    run(program("systemd-analyze"), "security", "--offline=true", "--threshold=20", unit)


@pytest.fixture(scope="module")
def compose():
    for command in ["docker-compose"], ["docker", "compose"]:
        if (
            shutil.which(command[0])
            and "Docker Compose version" in run(*command, "version", check=False).stdout
        ):
            file = DEPLOY / "docker/compose.yaml"
            return *command, "--file", file, "--env-file", os.devnull, "--profile", "pacs", "config"
    return missing("needs Docker Compose 2 or later")


def test_the_stack_has_no_default_secret(compose):
    for name in SECRETS:
        done = run(*compose, check=False, env=os.environ | SECRETS | {name: ""})
        assert (done.returncode != 0, name in done.stderr) == (True, True)


def test_the_stack_is_closed_to_other_machines_and_its_settings_load(compose, tmp_path, monkeypatch):
    stack = json.loads(run(*compose, "--format", "json", env=os.environ | SECRETS | {"WORKERS": "5"}).stdout)
    services = stack["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    assert (services["worker"]["deploy"]["replicas"], services["worker"].get("volumes")) == (5, None)
    with patch.dict(os.environ, services["node"]["environment"]):
        node = load(DEPLOY / "docker/node.toml")
    monkeypatch.chdir(tmp_path)  # the worker has no file
    with patch.dict(os.environ, services["worker"]["environment"]):
        worker = worker_config.separate(load())
    assert (worker.broker.url, worker.node.token) == (str(node.broker.url), SECRETS["WORKER_TOKEN"])
    assert worker.node.url == f"http://node:{node.web.port}/"
    assert str(node.dicom.callers[0].address) == stack["networks"]["hospital"]["ipam"]["config"][0]["subnet"]
    assert node.destinations[0].ae_title == services["orthanc"]["environment"]["ORTHANC__DICOM_AET"]


def test_each_alert_fires_for_its_trouble_alone_and_none_while_all_is_well(tmp_path):
    shutil.copytree(DEPLOY / "prometheus", tmp_path, dirs_exist_ok=True)
    (tmp_path / "pulmonode.token").touch()
    assert (
        f"{len(TROUBLE)} rules"
        in run(program("promtool"), "check", "config", tmp_path / "prometheus.yml").stdout
    )
    cases = [
        {
            "interval": "1m",
            "input_series": [
                {"series": name, "values": f"{value}+0x20"} for name, value in (WELL | change).items()
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "20m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
                }
            ],
        }
        for alert, change in (TROUBLE | {None: {}}).items()
    ]
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": ["alerts.yml"], "tests": cases}))
    run(program("promtool"), "test", "rules", tmp_path / "cases.yml")
