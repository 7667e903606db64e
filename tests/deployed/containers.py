"""Debian trees from mmdebstrap, a machine that boots one with systemd, and containers under runc."""

import ctypes
import json
import shlex
import sys
from pathlib import Path

import psutil
from packaging.requirements import Requirement

from tests.needs import program
from tests.peers import ROOT, Program, wait_until
from tests.test_deploy import run

SUITE = "bookworm"
PYTHON = "3.11.2"  # that of the suite
CLONE_NEWNET = 0x40000000


def debian(archive, *packages):
    """An archive of a minimal Debian with these packages. One from an earlier run is used again."""
    if not archive.exists():
        partial = archive.with_suffix(".partial.tar")
        run(program("mmdebstrap"), "--variant=apt", f"--include={','.join(packages)}", SUITE, partial)
        partial.rename(archive)
    return archive


def download_wheels(folder):
    """All that pip needs to install the checkout, so that no container needs a network."""
    lock = ROOT / "requirements.lock"
    pins = [Requirement(line) for line in lock.read_text().splitlines() if not line.startswith("#")]
    there = {"python_full_version": PYTHON}  # pip judges a marker by the Python that runs it
    only_there = [
        pin for pin in pins if pin.marker and pin.marker.evaluate(there) and not pin.marker.evaluate()
    ]
    wanted = [ROOT, "hatchling", *(f"{pin.name}{pin.specifier}" for pin in only_there)]
    options = ["--dest", folder, "--python-version", PYTHON, "--only-binary", ":all:", "--constraint", lock]
    run(sys.executable, "-m", "pip", "download", *options, *wanted)
    return folder


def leave_the_network():
    """From here on, this process and all that it starts have only a loopback interface of their own."""
    assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0, "needs root"
    run(program("ip"), "link", "set", "lo", "up")


class Machine(Program):
    """A tree that systemd-nspawn boots, with the checkout at /checkout and the wheels at /wheels."""

    def __init__(self, folder, archive, wheels):
        self.tree = folder / "tree"
        self.tree.mkdir(parents=True)
        run("tar", "--extract", "--file", archive, "--directory", self.tree)
        command = [program("systemd-nspawn"), "--boot", "--register=no", "--keep-unit", "--console=pipe"]
        command += ["--link-journal=no", "--resolv-conf=off", "--machine=hospital", "--directory", self.tree]
        super().__init__(folder, [*command, f"--bind-ro={ROOT}:/checkout", f"--bind-ro={wheels}:/wheels"])

    def __enter__(self):
        self.start()
        try:
            self._init = wait_until(self._find_init, what=lambda: f"systemd to start:\n{self.log}")
            wait_until(lambda: self.sh("systemctl is-active multi-user.target || true") == "active", 180)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()  # nspawn shuts the machine down, and its mounts end with it

    def _find_init(self):
        self._ready()
        children = psutil.Process(self.process.pid).children()
        return next((child.pid for child in children if child.name() == "systemd"), None)

    def sh(self, script):
        """Run commands as root in the checkout, and return what they print."""
        enter = [
            program("nsenter"),
            "--target",
            str(self._init),
            "--mount",
            "--uts",
            "--ipc",
            "--pid",
            "--root",
        ]
        env = {"PATH": "/usr/sbin:/usr/bin", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/wheels"}
        return run(*enter, "sh", "-ec", f"cd /checkout\n{script}", env=env).stdout.strip()

    def write(self, path, text):
        self.sh(f"printf %s {shlex.quote(text)} > {path}")


class Image:
    """The Dockerfile, as Buildah builds it on a base from an archive. All is stored in `folder`."""

    def __init__(self, folder, base, wheels):
        folder.mkdir(parents=True)
        self._buildah = [program("buildah"), "--root", folder / "store", "--runroot", folder / "run"]
        self._buildah += ["--storage-driver", "vfs"]
        container = self.buildah("from", "scratch")
        self.buildah("add", container, base, "/")
        self.buildah("config", "--env", "PATH=/usr/sbin:/usr/bin", container)
        self.buildah("commit", "--rm", container, "localhost/base")
        (folder / "pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")
        self.buildah(
            *("build", "--runtime", program("runc"), "--network", "host", "--pull-never"),
            *("--volume", f"{wheels}:/wheels:ro", "--volume", f"{folder / 'pip.conf'}:/etc/pip.conf:ro"),
            *("--build-arg", "BASE=localhost/base", "--tag", "localhost/pulmonode"),
            *("--file", ROOT / "deploy/docker/Dockerfile", ROOT),
        )
        self.config = json.loads(self.buildah("inspect", "localhost/pulmonode"))["OCIv1"]["config"]
        self.tree = Path(self.buildah("mount", self.buildah("from", "localhost/pulmonode")))

    def buildah(self, *arguments):
        return run(*self._buildah, *arguments).stdout.strip()


class Container(Program):
    """A service of the Compose file under runc, with that file's command, variables and confinement."""

    def __init__(self, folder, image, service, binds, ports=()):
        self._runc = [program("runc"), "--root", folder / "state"]
        self._name = f"pulmonode-check-{folder.name}"
        super().__init__(folder, [*self._runc, "run", self._name], ports)
        run(*self._runc, "spec", cwd=folder)
        spec = json.loads((folder / "config.json").read_text())
        assert (service["cap_drop"], service["security_opt"]) == (["ALL"], ["no-new-privileges:true"])
        spec["root"] = {"path": str(image.tree), "readonly": service["read_only"]}
        spec["process"] = {
            "args": image.config["Entrypoint"] + service["command"],
            "env": image.config["Env"]
            + [f"{name}={value}" for name, value in service["environment"].items()],
            "cwd": image.config["WorkingDir"],
            "user": dict(zip(("uid", "gid"), map(int, image.config["User"].split(":")), strict=True)),
            "capabilities": {},
            "noNewPrivileges": True,
        }
        for path in service["tmpfs"]:
            spec["mounts"].append({"destination": path, "type": "tmpfs", "options": ["noexec", "mode=1777"]})
        for path, (source, mode) in binds.items():
            spec["mounts"].append({"destination": path, "source": str(source), "options": ["bind", mode]})
        spec["linux"]["namespaces"].remove({"type": "network"})
        (folder / "config.json").write_text(json.dumps(spec))

    def execute(self, *command):
        return run(*self._runc, "exec", self._name, *command).stdout

    def kill(self):
        run(*self._runc, "delete", "--force", self._name, check=False)
        super().kill()
