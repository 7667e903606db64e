"""A node, Redis and two workers as four machines on one switch, and a cable that is pulled in mid-job.

`run` starts this module in namespaces of its own, so it needs no root and cannot touch the real network.
The scanner and the PACS sit on the switch itself.
"""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.cheap import series
from tests.needs import missing, program
from tests.peers import ROOT, Orthanc, Program, Service, Worker, dcmtk, save, wait_until

NAMESPACES = ["--map-root-user", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
SWITCH = "192.0.2.1"
MACHINES = {"node": "192.0.2.10", "redis": "192.0.2.11", "left": "192.0.2.21", "right": "192.0.2.22"}
# Covers the folder that holds every machine's own, then puts back this machine's alone.
OWN_DISK = """hostname "$0" && mount -t tmpfs none .. && mkdir "$PWD" &&
    mount -c --bind /proc/self/cwd "$PWD" && cd "$PWD" &&
    mount -t tmpfs none /dev/shm && TMPDIR="$PWD" exec "$@" """


def run(folder, module="tests.lan"):
    """What happened in that module's play, for a test to judge."""
    ip, unshare = program("ip"), [program("unshare"), *NAMESPACES]
    for name in "redis-server", "Orthanc", "dcmdump":
        program(name)
    if subprocess.run([*unshare, ip, "link", "add", "type", "veth"], capture_output=True).returncode:
        missing("needs permission to make network namespaces")
    command = [*unshare, sys.executable, "-m", module, folder]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def ip(words):
    subprocess.run([program("ip"), *words.split()], check=True)


def wire():
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)  # where ip names its namespaces
    ip("link set lo up")
    ip("link add name switch up type bridge")
    ip(f"address add {SWITCH}/24 dev switch")
    for name, address in MACHINES.items():
        ip(f"netns add {name}")
        ip(f"link add name to-{name} master switch up type veth peer name eth0 netns {name}")
        ip(f"-n {name} address add {address}/24 dev eth0")
        ip(f"-n {name} link set eth0 up")
        ip(f"-n {name} link set lo up")


def on(machine):
    return [program("ip"), "netns", "exec", machine, "unshare", "--uts", "sh", "-c", OWN_DISK, machine]


def play(folder):
    wire()
    broker = {"url": f"redis://:its-password@{MACHINES['redis']}:6379/0"}
    pacs = Orthanc(folder / "pacs")
    redis_server = [program("redis-server"), "--save", "", "--requirepass", "its-password"]
    node = Service(
        folder / "node",
        wrapper=on("node"),
        dicom={"host": MACHINES["node"], "callers": [{"ae_title": "*", "address": SWITCH}]},
        web={"host": MACHINES["node"]},
        destinations=[pacs.destination(host=SWITCH, objects=["sr"])],
        broker=broker,
        jobs={"lease_seconds": 4},
        worker={"processes": 0},
    )
    machines = {"redis": Program(folder / "redis", [*on("redis"), *redis_server]), "node": node}
    for name in "left", "right":
        url = f"http://{MACHINES['node']}:{node.web_port}"
        machines[name] = Worker(folder / name, url, broker, "tests.cheap", wrapper=on(name))
    sent = []

    def send(count):
        batch = folder / f"scanner-{len(sent)}"
        for _ in range(count):
            images = series(spacing_mm=5, SeriesDescription="SLOW 1.5")
            sent.append(save(images, batch / images[0].StudyInstanceUID).name)
        command = [dcmtk("storescu"), "-aec", "PULMONODE", "-R", "+sd", "+r", MACHINES["node"]]
        subprocess.run([*command, str(node.dicom_port), batch], check=True)

    def attempts(where="1"):
        return node.rows(
            f"""SELECT uid AS study, substr(worker, 1, instr(worker, ':') - 1) AS worker, attempts.outcome
                FROM attempts JOIN jobs ON jobs.id = job_id JOIN studies ON studies.id = study_id
                WHERE {where} ORDER BY attempts.id"""
        )

    with pacs, ExitStack() as stack:
        for machine in machines.values():
            stack.callback(machine.start(wait=False).kill)
        wait_until(lambda: "Workers here" in node.log, what=lambda: node.log)
        wait_until(lambda: len(node.rows("SELECT 1 FROM workers")) == 2, what=lambda: machines["left"].log)
        roots = {name: Path(f"/proc/{each.process.pid}") for name, each in machines.items()}
        facts = {
            "networks": len({(root / "ns/net").readlink() for root in roots.values()}),
            "folders": {
                name: [each.name for each in Path(f"{root}/root{folder}").iterdir()]
                for name, root in roots.items()
            },
        }
        send(4)
        node.wait_for("done", len(sent))
        facts["before"] = attempts()

        send(3)
        (victim,) = wait_until(lambda: attempts("ended_at IS NULL AND worker LIKE 'left:%'"))
        ip("link set to-left down")
        node.wait_for("done", len(sent))
        facts["cut"] = [each for each in attempts() if each["study"] == victim["study"]]

        ip("link set to-left up")
        ip("link set to-right down")
        send(1)
        facts["outcomes"] = [study["outcome"] for study in node.wait_for("done", len(sent))]
        facts["after"] = attempts()[-1]
        return facts | {"sent": sent, "in_pacs": [each.StudyInstanceUID for each in pacs.datasets()]}


if __name__ == "__main__":
    print(json.dumps(play(Path(sys.argv[1]))))
