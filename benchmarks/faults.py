"""Sends studies while the node, its workers, Redis and the PACS are killed at random and the disk fills.

python -m benchmarks.faults [--studies 200] [--real 50] [--seed 1] [--seconds-between-faults 3]

`--real` of the studies are phantoms that get the real analysis, and must have the findings that it gives them
undisturbed. The others get `tests.cheap`. It runs in namespaces of its own, which give it a small disk and a
private network, so it needs Linux. Exits with 1 unless every study ends as it should.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from threading import Event

import httpx
from pydicom import Dataset

from dicom_node.demo import phantom
from tests import cheap
from tests.peers import Orthanc, Program, Redis, Service, Worker, encoded, save, storescu, wait_until
from worker.cad.volume import Volume
from worker.protocol import multipart

INSIDE = "FAULT_RUN_HAS_NAMESPACES"
NAMESPACES = ["unshare", "--map-root-user", "--mount", "--net"]
SENDERS = 4
PHANTOM_MB = 5
ABANDONED_SHARE = 0.1  # senders that give up for good, part of the way through
STALLING_SHARE = 0.08  # senders that go on only after the long wait
SETTINGS = {
    "timing": {"quiet_seconds": 2, "long_wait_seconds": 12},
    "jobs": {"lease_seconds": 8, "attempts": 50},  # no job is to blame for being killed three times
    "storage": {"min_free_mb": 16},
    "worker": {"processes": 0},
}


@cache
def thorax() -> Volume:
    """Paint the phantom that stands for every real study."""
    return phantom.thorax(matrix=128, slices=112, noise_hu=0)


def undisturbed_nodules(folder: Path) -> list[list[float]]:
    """Return where `pulmonode analyze` finds the phantom's nodules."""
    save(phantom.datasets(thorax()), folder / "images")
    command = [
        sys.executable,
        "-m",
        "dicom_node",
        "analyze",
        str(folder / "images"),
        "--out",
        str(folder / "out"),
    ]
    subprocess.run(command, check=True, capture_output=True)
    (findings,) = (folder / "out").rglob("findings.json")
    return centres(findings.read_text())


def centres(findings_json: str) -> list[list[float]]:
    """Return the centre of each nodule in a `findings.json`."""
    return [each["center_mm"] for each in json.loads(findings_json)["nodules"]]


def send(node: Service, folder: Path, seed: int, real: bool, over: Event) -> tuple[str, bool]:
    """Send each part of a study until it is acknowledged. Returns its UID, and whether it is whole."""
    chance = random.Random(seed)
    images = cheap.series(SeriesDescription=f"SLOW {chance.uniform(0, 1.5):.1f}")
    if real:
        images = phantom.datasets(thorax(), seed=seed, PatientID=str(seed), SeriesDescription=cheap.REAL)
    whole = chance.random() > ABANDONED_SHARE
    cut = chance.randrange(45, 80)
    parts = [images[:cut], images[cut:]][: 1 + whole]
    transfer = chance.choice([by_c_store, by_stow])
    for number, part in enumerate(parts + parts[:1] * (chance.random() < 0.1)):
        while not transfer(node, folder / f"{seed}-{number}", part):
            if over.wait(1):
                raise InterruptedError
        if number == 0 and chance.random() < STALLING_SHARE:
            over.wait(16)
    return images[0].StudyInstanceUID, whole


def by_c_store(node: Service, folder: Path, images: list[Dataset]) -> bool:
    """Send images with DCMTK, and return whether all were acknowledged."""
    sent = storescu(
        node.dicom_port, folder if folder.exists() else save(images, folder), "-R", "-v", check=False
    )
    return (sent.stdout + sent.stderr).count("Received Store Response (Success)") == len(images)


def by_stow(node: Service, folder: Path, images: list[Dataset]) -> bool:
    """Send images in one STOW-RS request, and return whether all were stored."""
    content_type, body = multipart.join((multipart.DICOM, [encoded(image)]) for image in images)
    with suppress(httpx.TransportError):
        answer = node.http.post("/dicom-web/studies", content=body, headers={"Content-Type": content_type})
        return answer.status_code == 200
    return False


def fill(disk: Path, node: Service) -> None:
    """Fill the disk to the last byte, for a few seconds."""
    with (disk / "ballast").open("wb", buffering=0) as ballast, suppress(OSError):
        while ballast.write(bytes(1 << 20)):
            pass
    assert not by_stow(node, disk, cheap.series(to_mm=0))
    time.sleep(6)
    (disk / "ballast").unlink()


def wrong_with(
    node: Service, pacs: Orthanc, studies: dict[str, bool], nodules: list[list[float]]
) -> tuple[list[str], Counter[str]]:
    """Compare the PACS with the ledger. Returns what is wrong, and a count of the outcomes."""
    held = defaultdict(list)
    for each in pacs.datasets():
        held[each.StudyInstanceUID].append(each)
    problems, counts = [], Counter[str]()
    for number, (study_uid, whole) in enumerate(studies.items()):
        current = node.rows(
            """SELECT objects.uid, status, findings FROM studies JOIN results ON study_id = studies.id
               JOIN objects ON result_id = results.id WHERE studies.uid = ? AND results.state = 'current'""",
            study_uid,
        )
        reports = sorted(
            (x for x in held[study_uid] if x.Modality == "SR" and x.InstanceNumber > 0),
            key=lambda x: int(x.InstanceNumber),
        )
        headlines = [x.ContributingEquipmentSequence[0].ContributionDescription for x in reports]
        real = node.rows(
            "SELECT 1 FROM series JOIN studies ON studies.id = study_id"
            " WHERE studies.uid = ? AND series.description = ?",
            study_uid,
            cheap.REAL,
        )
        wanted = {row["uid"] for row in current}
        if not current or not wanted <= {each.SOPInstanceUID for each in held[study_uid]}:
            problems.append(f"study {number}: its current result is not in the PACS")
        elif current[0]["status"] != ("analysed" if whole else "partly-analysed"):
            timeline = "SELECT text FROM events JOIN studies ON studies.id = study_id WHERE uid = ?"
            problems.append(f"study {number}: {current[0]['status']}: {node.rows(timeline, study_uid)}")
        elif real and whole and centres(current[0]["findings"]) != nodules:
            problems.append(f"study {number}: its nodules are not those of an undisturbed analysis")
        elif reports[-1].SOPInstanceUID not in wanted:
            problems.append(f"study {number}: the last report in the PACS is not the current one")
        elif not all("PredecessorDocumentsSequence" in x for x in reports[1:]) or (
            whole and headlines.count(headlines[-1]) > 1
        ):
            problems.append(f"study {number}: a duplicate")
        counts[current[0]["status"] if current else "no result"] += 1
        counts["with the real analysis"] += len(real)
        counts["earlier reports, each superseded"] += len(reports[1:])
    return problems, counts


def run(folder: Path, count: int, real_count: int, seed: int, seconds_between_faults: float) -> bool:
    """Send the studies amid faults, print a table, and return whether all ended well."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    nodules = undisturbed_nodules(folder / "reference") if real_count else []
    assert nodules or not real_count, "the phantom must show nodules"
    real = set(random.Random(seed).sample(range(count), real_count))
    disk = folder / "disk"
    disk.mkdir()
    chance, faults, started = random.Random(seed), Counter[str](), time.monotonic()
    with ExitStack() as stack:
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", f"size={256 + PHANTOM_MB * real_count}m", "tmpfs", disk],
            check=True,
        )
        stack.callback(subprocess.run, ["umount", "--lazy", disk])
        redis, pacs = (
            stack.enter_context(Redis(folder / "redis")),
            stack.enter_context(Orthanc(folder / "pacs")),
        )
        broker, destinations = {"url": redis.url}, [pacs.destination(objects=["sr", "pr"])]
        node = Service(
            folder / "node", data_dir=disk / "data", broker=broker, destinations=destinations, **SETTINGS
        )
        workers = [Worker(folder / f"worker{n}", node.url, broker, "tests.cheap") for n in range(2)]
        for program in (node, *workers):
            stack.enter_context(program)
        victims: dict[str, list[Program]] = {
            "node": [node],
            "worker": workers,
            "Redis": [redis],
            "PACS": [pacs],
        }

        senders, over = ThreadPoolExecutor(SENDERS), Event()
        stack.callback(senders.shutdown, cancel_futures=True)
        stack.callback(over.set)
        sending = [
            senders.submit(send, node, folder / "scanner", seed * 10**6 + n, n in real, over)
            for n in range(count)
        ]
        backlog = "SELECT 1 FROM jobs WHERE state = 'queued' LIMIT 1 OFFSET 2"
        while not all(each.done() for each in sending) or len(faults) <= len(victims) or node.rows(backlog):
            time.sleep(chance.uniform(0.25, 1.75) * seconds_between_faults)
            if "disk full" not in faults and sum(each.done() for each in sending) >= count // 3:
                fill(disk, node)
                faults["disk full"] += 1
                continue
            name = chance.choice(
                [name for name in victims if f"{name} killed" not in faults] or list(victims)
            )
            victim = chance.choice(victims[name])
            victim.kill()
            faults[f"{name} killed"] += 1
            time.sleep(chance.uniform(0, 2))
            victim.start()
        studies = dict(each.result() for each in sending)

        unsettled = "SELECT id, state FROM studies WHERE state != 'done' OR review_at IS NOT NULL"
        with suppress(AssertionError):
            wait_until(lambda: not node.rows(unsettled), 180 + 5 * real_count)
        problems, outcomes = wrong_with(node, pacs, studies, nodules)
        problems += [f"study {row['id']} is stuck: {row['state']}" for row in node.rows(unsettled)]
        failed = node.rows("SELECT count(*) AS n FROM attempts WHERE outcome = 'failed'")[0]["n"]
        if problems:
            print(*(program.log[-4000:] for program in (node, *workers)), sep="\n\n", file=sys.stderr)

    print(f"| {count} studies, seed {seed}, {time.monotonic() - started:.0f} s | Count |\n|---|---|")
    rows = {
        "abandoned by their sender": count - sum(studies.values()),
        **faults,
        "attempts cut short": failed,
    }
    for name, number in {**rows, **outcomes, "lost, duplicated, wrong or stuck": len(problems)}.items():
        print(f"| {name} | {number} |")
    print(*problems, sep="\n")
    return not problems


def main() -> None:
    """Enter the namespaces, and run what the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--real", type=int, default=50)
    parser.add_argument("--seconds-between-faults", type=float, default=3)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if INSIDE not in os.environ:
        os.execvpe(
            NAMESPACES[0], [*NAMESPACES, sys.executable, *sys.orig_argv[1:]], os.environ | {INSIDE: "1"}
        )
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(
            not run(
                Path(folder),
                arguments.studies,
                min(arguments.real, arguments.studies),
                arguments.seed,
                arguments.seconds_between_faults,
            )
        )


if __name__ == "__main__":
    main()
