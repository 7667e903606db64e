"""Starts what we ship, and puts a real scan through it into Orthanc: make test-deploy.

It needs root and takes minutes, so the file's name keeps it out of `make test`. Trees and downloads go to
the folder that PULMONODE_DEPLOY names, or else to a temporary one. Downloads that lie there are used again.
"""

import io
import json
import os
import re
import tempfile
from pathlib import Path
from types import SimpleNamespace

import httpx
import pydicom
import pytest
from pydicom.uid import generate_uid

from tests.deployed.containers import Container, Image, Machine, debian, download_wheels, leave_the_network
from tests.needs import program, real_data
from tests.peers import ROOT, WORKER_TOKEN, Program, listening, save, storescu, toml, wait_until
from tests.test_deploy import DEPLOY, SECRETS, compose, run  # noqa: F401
from tests.web import PASSWORD

pytestmark = pytest.mark.timeout(3600)

PATIENCE_SECONDS = 600
NODE, PACS = "http://127.0.0.1:8104", "http://127.0.0.1:8042"
# The step that the manual asks of Orthanc, without which it answers no search for priors.
LIST_THE_NODE = 's/"DicomModalities" : {/& "pulmonode": ["PULMONODE", "127.0.0.1", 11112]/'


def manual(heading):
    """The blocks of commands under a heading of the manual."""
    section = (
        (ROOT / "docs/deployment.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    )
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A booted Debian whose own Orthanc is the PACS. Nothing here can reach another machine."""
    real_data("scans/LIDC-IDRI-0003")
    store = Path(os.environ.get("PULMONODE_DEPLOY") or tmp_path_factory.mktemp("deploy")).absolute()
    store.mkdir(parents=True, exist_ok=True)
    packages = "systemd", "systemd-sysv", "dbus", "python3-venv", "redis-server", "orthanc"
    archive = debian(store / "machine.tar", *packages)
    base = debian(store / "base.tar", "python3-venv", "python-is-python3")
    wheels = download_wheels(store / "wheels")
    leave_the_network()
    with (
        tempfile.TemporaryDirectory(dir=store) as folder,
        Machine(Path(folder, "machine"), archive, wheels) as machine,
    ):
        machine.sh(f"sed -i '{LIST_THE_NODE}' /etc/orthanc/orthanc.json; systemctl restart orthanc")
        wait_until(lambda: listening(4242), what="Orthanc")
        yield SimpleNamespace(folder=Path(folder), machine=machine, base=base, wheels=wheels)


@pytest.fixture(scope="module")
def installed(site):
    """The machine, once the manual's commands have installed and started the node."""
    install, start, find_link, _ = manual("With systemd")
    site.machine.sh("systemctl disable --now redis-server")
    site.machine.sh(install + start)
    line = wait_until(lambda: site.machine.sh(find_link), PATIENCE_SECONDS, "the first link")
    site.reader = first_reader(line)
    yield site.machine
    print(site.machine.sh("journalctl -u 'pulmonode*'"))


def first_reader(log):
    """Follow the first link, and let that administrator sign too."""
    client = httpx.Client(base_url=NODE, timeout=120, trust_env=False, headers={"Connection": "close"})
    form = {"secret": re.search(r"/welcome#([\w-]+)", log)[1], "name": "Rossi, Maria", "password": PASSWORD}
    session = client.post("/api/invitation/accept", json=form).raise_for_status().json()
    client.headers["X-CSRF-Token"] = session["csrf_token"]
    client.patch("/api/users/1", json={"role": "reader-and-administrator"}).raise_for_status()
    return client


def in_pacs(study_uid, modality):
    local = httpx.HTTPTransport(local_address="127.0.0.1")  # Orthanc answers no other
    with httpx.Client(base_url=PACS, transport=local, timeout=120) as pacs:
        query = {"Level": "Instance", "Query": {"StudyInstanceUID": study_uid, "Modality": modality}}
        files = [pacs.get(f"/instances/{each}/file") for each in pacs.post("/tools/find", json=query).json()]
    return [pydicom.dcmread(io.BytesIO(file.content)) for file in files]


def put_through(site, reader):
    """Send the scan as a new patient's, see its result in the PACS, then add a nodule and sign."""
    images = [pydicom.dcmread(path) for path in sorted(real_data("scans/LIDC-IDRI-0003").glob("*.dcm"))]
    study_uid, series_uid = generate_uid(), generate_uid()
    for image in images:
        image.PatientID, image.StudyInstanceUID, image.SeriesInstanceUID = (
            study_uid[-12:],
            study_uid,
            series_uid,
        )
        image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = generate_uid()
    storescu(11112, save(images, site.folder / study_uid))

    def study():
        return reader.get("/api/studies", params={"search": study_uid}).json()["studies"][0]

    wait_until(lambda: study()["state"] == "done", PATIENCE_SECONDS, study)
    assert (study()["outcome"], study()["nodule_count"] > 0) == ("analysed", True)
    assert [each.VerificationFlag for each in in_pacs(study_uid, "SR")] == ["UNVERIFIED"]
    assert in_pacs(study_uid, "SEG")

    review_and_sign(reader, f"/api/studies/{study()['id']}/review")
    (verified,) = wait_until(
        lambda: [each for each in in_pacs(study_uid, "SR") if each.VerificationFlag == "VERIFIED"],
        PATIENCE_SECONDS,
        study,
    )
    assert verified.VerifyingObserverSequence[0].VerifyingObserverName == "Rossi^Maria"


def review_and_sign(reader, path):
    """Accept each mark, have the worker's review process measure one more beside the first, and sign."""
    sheet = reader.post(f"{path}/open").raise_for_status().json()
    draft, result = sheet["draft"], {"result_id": sheet["result_id"]}
    x, y, z = draft["marks"][0]["nodule"]["center_mm"]
    measured = reader.post(f"{path}/measure", json=result | {"point_mm": [x, y, z + 40], "diameter_mm": 6})
    assert measured.is_success and measured.json()["id"], measured.text
    accepted = {"verdict": "accepted"}
    review = {"marks": {each["id"]: accepted for each in draft["marks"] + draft["opacities"]}}
    review["added"] = {measured.json()["id"]: accepted}
    work = result | {"revision": sheet["revision"], "review": review}
    revision = reader.put(path, json=work).raise_for_status().json()["revision"]
    signed = reader.post(f"{path}/sign", json=result | {"revision": revision})
    assert signed.is_success, signed.text


def assert_confined(machine, unit):
    """systemd goes without a protection that a container denies it, so ask the kernel what is in force."""
    pid = machine.sh(f"systemctl show --value --property MainPID {unit}")
    status = dict(
        line.split(":\t") for line in machine.sh(f"cat /proc/{pid}/status").splitlines() if ":\t" in line
    )
    assert (status["NoNewPrivs"], status["Seccomp"], status["Umask"]) == ("1", "2", "0077")
    assert "0" not in status["Uid"].split()
    assert int(status["CapBnd"], 16) in (0, 1 << 10)  # at most CAP_NET_BIND_SERVICE
    assert machine.sh(f"findmnt --task {pid} --noheadings --output VFS-OPTIONS --mountpoint /").startswith(
        "ro"
    )
    assert machine.sh(f"systemctl show --value --property NRestarts {unit}") == "0"


def test_the_node_under_its_unit_delivers_a_result_and_a_signed_one(site, installed):
    put_through(site, site.reader)
    assert_confined(installed, "pulmonode")
    status = manual("With systemd")[-1]
    assert "private" in installed.sh(status)
    installed.sh(status.replace(" status ", " check "))
    installed.sh(status.replace(" status ", " backup /tmp/backup "))


def test_systemd_brings_a_killed_node_back_and_a_stop_is_clean(site, installed):
    installed.sh("systemctl kill --kill-whom=main --signal=KILL pulmonode")
    wait_until(lambda: installed.sh("systemctl show --value --property NRestarts pulmonode") == "1")
    wait_until(lambda: listening(8104), PATIENCE_SECONDS)
    assert site.reader.get("/api/studies").json()["studies"]
    installed.sh("systemctl stop pulmonode")
    assert installed.sh("systemctl show --value --property Result pulmonode") == "success"


def test_a_worker_under_its_own_unit_does_the_work(site, installed):
    broker = {"url": "redis://127.0.0.1:6379/0"}
    node = {
        "data_dir": "/var/lib/pulmonode",
        "broker": broker,
        "worker": {"processes": 0, "token": WORKER_TOKEN},
    }
    node["destinations"] = [{"name": "pacs", "ae_title": "PACS", "host": "127.0.0.1", "port": 4242}]
    installed.write("/etc/pulmonode/pulmonode.toml", toml(node))
    worker = {"broker": broker, "worker": {"node_url": NODE, "token": WORKER_TOKEN}}
    installed.write("/etc/pulmonode/worker.toml", toml(worker))
    installed.sh("systemctl restart redis-server pulmonode")
    wait_until(lambda: listening(8104), PATIENCE_SECONDS)
    installed.sh(*manual("More workers"))
    put_through(site, site.reader)
    assert_confined(installed, "pulmonode-worker")
    installed.sh("systemctl stop pulmonode-worker")
    assert installed.sh("systemctl show --value --property Result pulmonode-worker") == "success"


def test_the_image_runs_as_the_node_and_the_worker_of_the_stack(site, compose):  # noqa: F811
    site.machine.sh("systemctl stop pulmonode-worker pulmonode redis-server || true")
    services = json.loads(run(*compose, "--format", "json", env=os.environ | SECRETS).stdout)["services"]
    folder = site.folder / "stack"
    image = Image(folder / "image", site.base, site.wheels)

    # The stack's hosts are all on loopback, and callers come from its network, as they do through Docker.
    (folder / "hosts").write_text("127.0.0.1 localhost node redis orthanc\n")
    gateway, ip = "172.30.104.1", program("ip")
    run(ip, "address", "add", gateway, "dev", "lo")
    run(ip, "route", "replace", "local", "127.0.0.1", "dev", "lo", "table", "local", "src", gateway)
    run("cp", "--archive", image.tree / "var/lib/pulmonode", folder / "volume")
    hosts = {"/etc/hosts": (folder / "hosts", "ro")}
    volumes = {"/var/lib/pulmonode": (folder / "volume", "rw")}
    volumes["/etc/pulmonode/node.toml"] = DEPLOY / "docker/node.toml", "ro"
    with (
        Program(folder / "redis", services["redis"]["command"], [6379]),
        Container(folder / "node", image, services["node"], hosts | volumes, [8104, 11112]) as node,
        Container(folder / "worker", image, services["worker"], hosts) as worker,
    ):
        try:
            put_through(site, first_reader(wait_until(lambda: "/welcome#" in node.log and node.log)))
            node.execute(*services["node"]["healthcheck"]["test"][1:])
            assert "Worker" in node.execute("pulmonode", "status")
            assert (worker.stop(), node.stop()) == (0, 0)
        finally:
            print(node.log, worker.log)
