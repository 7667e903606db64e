"""Sends studies while the node, its workers, Redis and the PACS are killed at random and the disk fills.

python -m benchmarks.faults [--studies 200] [--seed 1]

Everything is real but the analysis, which is `tests.cheap`. It runs in namespaces of its own, which give it a
small disk and a private network, so it needs Linux. Exits with 1 unless every study ends as it should.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event

import httpx
from pydicom import Dataset

from tests import cheap
from tests.peers import Orthanc, Program, Redis, Service, Worker, encoded, save, storescu, wait_until
from worker.protocol import multipart

INSIDE = "FAULT_RUN_HAS_NAMESPACES"
NAMESPACES = ["unshare", "--map-root-user", "--mount", "--net"]
SENDERS = 4
MEAN_SECONDS_BETWEEN_FAULTS = 3
ABANDONED_SHARE = 0.1  # senders that give up for good, part of the way through
STALLING_SHARE = 0.08  # senders that go on only after the long wait
SETTINGS = {
    "timing": {"quiet_seconds": 2, "long_wait_seconds": 12},
    "jobs": {"lease_seconds": 8},
    "storage": {"min_free_mb": 16},
    "worker": {"processes": 0},
}


def send(node: Service, folder: Path, seed: int, over: Event) -> tuple[str, bool]:
    """Like a scanner's queue, each part until it is acknowledged. The study's UID, and if it is whole."""
    chance = random.Random(seed)
    images = cheap.series(SeriesDescription=f"SLOW {chance.uniform(0, 1.5):.1f}")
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
    sent = storescu(
        node.dicom_port, folder if folder.exists() else save(images, folder), "-R", "-v", check=False
    )
    return (sent.stdout + sent.stderr).count("Received Store Response (Success)") == len(images)


def by_stow(node: Service, folder: Path, images: list[Dataset]) -> bool:
    content_type, body = multipart.join((multipart.DICOM, [encoded(image)]) for image in images)
    with suppress(httpx.TransportError):
        answer = node.http.post("/dicom-web/studies", content=body, headers={"Content-Type": content_type})
        return answer.status_code == 200
    return False


def fill(disk: Path, node: Service) -> None:
    """To the last byte, for a few seconds."""
    with (disk / "ballast").open("wb", buffering=0) as ballast, suppress(OSError):
        while ballast.write(bytes(1 << 20)):
            pass
    assert not by_stow(node, disk, cheap.series(to_mm=0))
    time.sleep(6)
    (disk / "ballast").unlink()


def wrong_with(node: Service, pacs: Orthanc, studies: dict[str, bool]) -> tuple[list[str], Counter[str]]:
    held = defaultdict(list)
    for each in pacs.datasets():
        held[each.StudyInstanceUID].append(each)
    problems, counts = [], Counter[str]()
    for number, (study_uid, whole) in enumerate(studies.items()):
        current = node.rows(
            """SELECT objects.uid, status FROM studies JOIN results ON study_id = studies.id
               JOIN objects ON result_id = results.id WHERE studies.uid = ? AND results.state = 'current'""",
            study_uid,
        )
        reports = sorted(
            (x for x in held[study_uid] if x.Modality == "SR"), key=lambda x: int(x.InstanceNumber)
        )
        headlines = [x.ContributingEquipmentSequence[0].ContributionDescription for x in reports]
        wanted = {row["uid"] for row in current}
        if not current or not wanted <= {each.SOPInstanceUID for each in held[study_uid]}:
            problems.append(f"study {number}: its current result is not in the PACS")
        elif current[0]["status"] != ("analysed" if whole else "partly-analysed"):
            timeline = "SELECT text FROM events JOIN studies ON studies.id = study_id WHERE uid = ?"
            problems.append(f"study {number}: {current[0]['status']}: {node.rows(timeline, study_uid)}")
        elif reports[-1].SOPInstanceUID not in wanted:
            problems.append(f"study {number}: the last report in the PACS is not the current one")
        elif not all("PredecessorDocumentsSequence" in x for x in reports[1:]) or (
            whole and headlines.count(headlines[-1]) > 1
        ):
            problems.append(f"study {number}: a duplicate")
        counts[current[0]["status"] if current else "no result"] += 1
        counts["earlier reports, each superseded"] += len(reports[1:])
    return problems, counts


def run(folder: Path, count: int, seed: int) -> bool:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    disk = folder / "disk"
    disk.mkdir()
    chance, faults, started = random.Random(seed), Counter[str](), time.monotonic()
    with ExitStack() as stack:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", disk], check=True)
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
            senders.submit(send, node, folder / "scanner", seed * 10**6 + n, over) for n in range(count)
        ]
        while not all(each.done() for each in sending) or len(faults) <= len(victims):
            time.sleep(chance.uniform(0.25, 1.75) * MEAN_SECONDS_BETWEEN_FAULTS)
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
            wait_until(lambda: not node.rows(unsettled), 180)
        problems, outcomes = wrong_with(node, pacs, studies)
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if INSIDE not in os.environ:
        os.execvpe(
            NAMESPACES[0], [*NAMESPACES, sys.executable, *sys.orig_argv[1:]], os.environ | {INSIDE: "1"}
        )
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not run(Path(folder), arguments.studies, arguments.seed))


if __name__ == "__main__":
    main()
