"""`pulmonode serve` as a whole: its brokers, its children, its start and its end."""

import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.cheap import series
from tests.needs import program
from tests.peers import Program, Service, free_port, save, storescu, wait_until


def alive(processes):
    with suppress(psutil.NoSuchProcess):
        return [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
    return processes


@pytest.mark.parametrize(
    ("has_redis", "said"), [(True, "a private Redis"), (False, "files in the data folder")]
)
def test_without_a_broker_in_the_settings_it_brings_its_own(tmp_path, has_redis, said):
    env = {"PATH": str(Path(program("redis-server")).parent if has_redis else tmp_path)}
    folder = tmp_path / ("too long for a unix socket " * 4).strip()
    unused = {"name": "nowhere", "url": f"http://127.0.0.1:{free_port()}", "objects": ["sr"]}
    with Service(folder, env, worker={"processes": 0}, destinations=[unused]) as node:
        command = [sys.executable, "-m", "tests.cheap", "worker", "--config", node.config]
        with Program(tmp_path / "worker", command, env=env):
            storescu(node.dicom_port, save(series() + series(), tmp_path / "ct"), "-R")
            assert [study["outcome"] for study in node.wait_for("delivering", 2)] == ["analysed"] * 2
        assert said in node.log


def test_its_children_are_started_again_and_never_outlive_it(tmp_path):
    program("redis-server")
    with Service(tmp_path) as node:
        serve = psutil.Process(node.process.pid)
        wait_until(lambda: node.rows("SELECT 1 FROM workers"))
        first = serve.children()
        for child in first:
            child.kill()
        wait_until(lambda: len(set(serve.children()) - set(first)) == 2)
        family = serve.children(recursive=True)
        serve.kill()
        wait_until(lambda: not alive(family), 10)
        node.process.wait()

        node.start()
        wait_until(lambda: node.log.count("worker local is ready") >= 2)
        family = psutil.Process(node.process.pid).children(recursive=True)
        assert node.stop() == 0
        wait_until(lambda: not alive(family), 10)


def test_the_node_listens_on_loopback_only_and_loads_no_model(tmp_path):
    with Service(tmp_path, worker={"processes": 0}) as node:
        storescu(node.dicom_port, save(series(spacing_mm=10), tmp_path / "ct"), "-R")
        assert node.wait_for("done")[0]["outcome"] == "not-analysed"
        serve = psutil.Process(node.process.pid)
        connections = [each for process in (serve, *serve.children()) for each in process.net_connections()]
        listeners = {tuple(each.laddr) for each in connections if each.status == psutil.CONN_LISTEN}
        assert listeners == {("127.0.0.1", node.dicom_port), ("127.0.0.1", node.web_port)}
        assert not [each.path for each in serve.memory_maps() if "onnxruntime" in each.path]

        second = subprocess.run(node.command, capture_output=True, text=True)
        assert (second.returncode, second.stderr.count("\n")) == (1, 1)
        assert "already serving" in second.stderr


@pytest.mark.parametrize("section", ["dicom", "web"])
def test_a_busy_port_is_said_in_one_line(tmp_path, section):
    node = Service(tmp_path)
    port = node.settings[section]["port"]
    with socket.create_server(("127.0.0.1", port)):
        done = subprocess.run(node.command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, f"{section}.port: {port} is in use by another program.\n")
