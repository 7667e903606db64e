"""Real peers for tests and benchmarks, on free loopback ports. Each is a context manager.

with Orthanc(tmp_path / "pacs") as pacs, Service(tmp_path, destinations=[pacs.destination()]) as node:
    storescu(node.dicom_port, folder)
    node.wait_for("done")
    report, *_ = pacs.datasets(Modality="SR")
"""

import io
import json
import os
import select
import signal
import socket
import socketserver
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import httpx
import pydicom

from tests.needs import missing, program

ROOT = Path(__file__).parent.parent
TOKEN = "token-of-the-test-client"
WORKER_TOKEN = "token-of-the-test-workers"
BRISK = {"pause_seconds": 0.3, "quiet_seconds": 1, "long_wait_seconds": 3}
_given_out = set()


def free_port():
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _given_out:
            _given_out.add(port)
            return port


def wait_until(condition, seconds=60, what="the condition"):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what() if callable(what) else what}"
        time.sleep(0.05)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def toml(settings):
    def value(item):
        if isinstance(item, dict):
            return "{" + ", ".join(f"{key} = {value(each)}" for key, each in item.items()) + "}"
        if isinstance(item, list | tuple):
            return "[" + ", ".join(map(value, item)) + "]"
        return json.dumps(str(item) if isinstance(item, Path) else item)

    return "".join(f"{key} = {value(item)}\n" for key, item in settings.items())


class Program:
    """A process group that can be stopped, killed and started again. Its output goes to `log`."""

    def __init__(self, folder, command, ports=(), env=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.command = [str(word) for word in command]
        self.ports = ports
        self.env = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
        self.process = None

    @property
    def log(self):
        return (self.folder / "output.log").read_text(errors="replace")

    def start(self, wait=True):
        with (self.folder / "output.log").open("a") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            if wait:
                wait_until(self._ready, what=lambda: f"{self.command[0]} to listen:\n{self.log}")
        except BaseException:
            self.kill()
            raise
        return self

    def _ready(self):
        assert self.process.poll() is None, f"{self.command[0]} ended:\n{self.log}"
        return all(map(listening, self.ports))

    def stop(self):
        """Ask politely; the exit status."""
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(45)
        self.kill()
        return self.process.returncode

    def kill(self):
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Redis(Program):
    """Keeps nothing, so it restarts empty."""

    def __init__(self, folder, password=None, tls=None):
        self.port = free_port()
        options = ["--port", self.port]
        if tls:
            options = ["--port", 0, "--tls-port", self.port, "--tls-cert-file", tls["certificate"]]
            options += ["--tls-key-file", tls["key"], "--tls-ca-cert-file", tls["authority"]]
        if password:
            options += ["--requirepass", password]
        super().__init__(
            folder, [program("redis-server"), "--bind", "127.0.0.1", "--save", "", *options], [self.port]
        )
        self.url = f"redis{'s' if tls else ''}://{f':{password}@' if password else ''}127.0.0.1:{self.port}/0"


class Orthanc(Program):
    """With DICOMweb at `dicomweb_url`. Keyword arguments go into its configuration.

    It cannot bind a single address, so it is told to refuse HTTP from other machines.
    """

    ae_title = "PACS"

    def __init__(self, folder, env=None, client=None, **configuration):
        plugin = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
        if not plugin.exists():
            missing("needs Orthanc with its DICOMweb plugin")
        self.dicom_port, self.http_port = free_port(), free_port()
        super().__init__(folder, [program("Orthanc"), "orthanc.json"], [self.dicom_port, self.http_port], env)
        defaults = {
            "DicomAet": self.ae_title,
            "DicomPort": self.dicom_port,
            "HttpPort": self.http_port,
            "RemoteAccessAllowed": False,
            "AuthenticationEnabled": False,
            "DicomAlwaysAllowFind": True,
            "Plugins": [str(plugin)],
        }
        (self.folder / "orthanc.json").write_text(json.dumps(defaults | configuration, default=str))
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.dicomweb_url = f"{self.url}/dicom-web"
        once = {"Connection": "close"}  # or Orthanc may close an idle connection just as it is used again
        self.http = httpx.Client(
            base_url=self.url, headers=once, timeout=120, trust_env=False, **(client or {})
        )

    def destination(self, name="pacs", **more):
        """This Orthanc as an entry of `destinations`, by C-STORE."""
        return {"name": name, "ae_title": self.ae_title, "host": "127.0.0.1", "port": self.dicom_port} | more

    def store(self, datasets):
        for dataset in datasets:
            self.http.post("/instances", content=encoded(dataset)).raise_for_status()

    def instance_uids(self):
        found = self.http.get("/instances?expand").raise_for_status().json()
        return {each["MainDicomTags"]["SOPInstanceUID"] for each in found}

    def datasets(self, **query):
        found = self.http.post("/tools/find", json={"Level": "Instance", "Query": query}).raise_for_status()
        files = (self.http.get(f"/instances/{each}/file").content for each in found.json())
        return [pydicom.dcmread(io.BytesIO(file)) for file in files]


class Service(Program):
    """`pulmonode serve`. Keyword arguments are sections of its configuration.

    Its waits are short unless `timing` is given; `timing={}` means the defaults.
    """

    def __init__(self, folder, env=None, wrapper=(), **settings):
        self.dicom_port, self.web_port = settings.get("dicom", {}).get("port") or free_port(), free_port()
        self.config = Path(folder, "pulmonode.toml")
        command = [*wrapper, sys.executable, "-m", "dicom_node", "serve", "--config", self.config]
        super().__init__(folder, command, [self.dicom_port, self.web_port], env)
        client = {"name": "tester", "token": TOKEN, "read": True}
        self.settings = {"data_dir": self.folder / "data", "timing": BRISK} | settings
        self.settings["dicom"] = {"port": self.dicom_port} | settings.get("dicom", {})
        self.settings["web"] = {"port": self.web_port, "clients": [client]} | settings.get("web", {})
        self.settings["worker"] = {"token": WORKER_TOKEN} | settings.get("worker", {})
        self.config.write_text(toml(self.settings))
        self.data_dir = Path(self.settings["data_dir"])
        self.url = f"http{'s' if 'tls' in self.settings['web'] else ''}://127.0.0.1:{self.web_port}"
        self.http = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120, trust_env=False
        )

    def rows(self, sql, *values):
        """A look into the ledger."""
        with closing(sqlite3.connect(self.data_dir / "ledger.sqlite", timeout=30)) as ledger:
            ledger.row_factory = sqlite3.Row
            return [dict(row) for row in ledger.execute(sql, values)]

    def wait_for(self, state, studies=1, seconds=120):
        """The rows of the studies in that state, once there are enough."""

        def reached():
            rows = self.rows("SELECT * FROM studies WHERE state = ? ORDER BY id", state)
            return rows if len(rows) >= studies else None

        return wait_until(reached, seconds, lambda: f"{studies} to be {state}:\n{self.log[-4000:]}")


class Worker(Program):
    """`pulmonode worker`, knowing nothing of the node's folder."""

    def __init__(self, folder, node_url, broker, module="dicom_node", env=None, wrapper=(), **worker):
        super().__init__(folder, [*wrapper, sys.executable, "-m", module, "worker"], env=env)
        settings = {"broker": broker, "worker": {"node_url": node_url, "token": WORKER_TOKEN} | worker}
        (self.folder / "pulmonode.toml").write_text(toml(settings))


def encoded(dataset):
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def save(datasets, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for number, dataset in enumerate(datasets):
        (folder / f"{number:04}.dcm").write_bytes(encoded(dataset))
    return folder


def dcmtk(name):
    """pynetdicom installs programs of the same names beside Python; these are DCMTK's."""
    return Path(program("dcmdump")).with_name(name)


def storescu(port, path, *options, called="PULMONODE", check=True, env=None):
    """Send a file or a folder with DCMTK."""
    command = [dcmtk("storescu"), "-aec", called, "+sd", "+r", *options, "127.0.0.1", port, path]
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, env=env)
    assert not check or done.returncode == 0, done.stderr
    return done


def certificates(folder):
    """An authority of its own and a certificate for 127.0.0.1, as a `tls` section for either end."""
    folder.mkdir(parents=True, exist_ok=True)
    request = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    for options in (
        f"-subj /CN=authority-{free_port()} -keyout authority.key -out authority.pem"
        " -addext keyUsage=keyCertSign",
        "-subj /CN=127.0.0.1 -keyout key.pem -out certificate.pem -CA authority.pem -CAkey authority.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run([*request, *options.split()], cwd=folder, check=True, capture_output=True)
    return {name: folder / f"{name}.pem" for name in ("certificate", "key", "authority")}


class Relay(socketserver.ThreadingTCPServer):
    """In front of a port, it can end TLS like a proxy, or forget connections like a firewall."""

    daemon_threads = True

    def __init__(self, target_port, tls=None):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self._target, self._tls = self.server_address[1], ("127.0.0.1", target_port), tls
        self._era = 0

    def forget_connections(self):
        self._era += 1

    def finish_request(self, outer, address):
        era = self._era
        with (
            suppress(OSError),
            socket.create_connection(self._target) as inner,
            self._tls.wrap_socket(outer, server_side=True) if self._tls else outer as outer,
        ):
            while data := (ready := select.select([outer, inner], [], [])[0][0]).recv(1 << 20):
                if era == self._era:
                    (inner if ready is outer else outer).sendall(data)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.1,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
