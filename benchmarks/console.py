"""Every page and list of the console and the API, and receiving, on a ledger of 100,000 studies.

python -m benchmarks.console FOLDER_OF_ONE_SERIES [FOLDER_TO_KEEP_THE_LEDGER_IN]
"""

import os
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import httpx
from pydicom import Dataset, dcmread

from benchmarks.receive import NO_DELAY, by_c_store
from dicom_node.config.data_directory import DataDirectory
from dicom_node.ledger.database import Ledger
from tests import crowd
from tests.peers import Program, Service, dcmtk, free_port, wait_until

STUDIES = 100_000
DAYS = 200
KEPT_STUDIES, IMAGES_EACH = 1000, 300  # those that retention has not reached yet
REQUESTS = 10
ROUNDS = 9
REFRESH_SECONDS = 2  # as the console's script does

LISTS = (
    "/studies",
    "/studies?limit=200&before=1000",
    "/studies?search=prufling+echo",
    "/studies?search=no+such+patient",
    "/studies?search=A000000007",
    "/studies?search=c+t+e+a+0+h+s+%C2%A7",
    "/studies?state=conflict",
    "/studies?outcome=not-analysed&until=2020-01-01",
    f"/studies/{STUDIES // 2}",
    "/queue",
    "/connections",
    "/refusals",
    "/audit",
    "/audit?actor=admin&before=500",
)
PATHS = (
    *("/", "/?period=month", "/access", "/upload", "/account", *LISTS),
    *(
        "/api/status",
        "/api/status?period=month",
        "/api/users",
        "/api/tokens",
        *(f"/api{each}" for each in LISTS),
    ),
    *("/metrics", "/readyz", "/dicom-web/studies"),
)


def crowded_ledger(folder: Path) -> Path:
    """Return the ledger of many studies in this folder, filling it if it is not there yet."""
    path = folder / "ledger.sqlite"
    if not path.exists():
        with closing(Ledger(path)) as ledger:
            crowd.fill(ledger, STUDIES, DAYS)
            crowd.keep_images(ledger, KEPT_STUDIES, IMAGES_EACH)
    return path


def service(folder: Path) -> Service:
    """Configure a node without workers, whose PACS is absent."""
    nowhere = {"name": "pacs", "ae_title": "PACS", "host": "127.0.0.1", "port": free_port()}
    return Service(folder, NO_DELAY, timing={}, worker={"processes": 0}, destinations=[nowhere])


def milliseconds(http: httpx.Client, path: str) -> list[float]:
    """Time several requests for one page."""
    times = []
    for _ in range(REQUESTS):
        started = time.perf_counter()
        http.get(path).raise_for_status()
        times.append(1000 * (time.perf_counter() - started))
    return times


def pages(node: Service, rest: dict[str, list[float]], source: Path) -> None:
    """Print each page's times at rest, and while a sender sends new studies as fast as it can."""
    options = ["-aec", "PULMONODE", "+sd", "+r", "+II", "+IR", 200, "+IS", 1, "--repeat", 10**4]
    command = [dcmtk("storescu"), *options, "127.0.0.1", node.dicom_port, source]
    with Program(node.folder / "sender", command, env=NO_DELAY) as sender:
        busy = {path: milliseconds(node.http, path) for path in PATHS}
        assert sender.process.poll() is None, sender.log
    print("\n| Milliseconds | Median | Slowest | Median, busy | Slowest, busy |\n|---|---|---|---|---|")
    for path in PATHS:
        figures = (f"{pick(times[path]):.0f}" for times in (rest, busy) for pick in (statistics.median, max))
        print(f"| `{path}` | {' | '.join(figures)} |")


def receiving(empty: Service, full: Service, images: list[Dataset], folder: Path) -> None:
    """Print the rate of C-STORE into an empty ledger, a full one, and a full one with the overview open."""

    def send(node: Service) -> float:
        return by_c_store(folder, node.dicom_port, "PULMONODE", NO_DELAY, images)

    def send_watched() -> float:
        with watched(full.http):
            return send(full)

    senders = [
        ("empty ledger", partial(send, empty)),
        (f"{STUDIES:,} studies", partial(send, full)),
        ("and the overview open", send_watched),
    ]
    rates: dict[str, list[float]] = {name: [] for name, _ in senders}
    for turn in range(ROUNDS):  # each goes first as often as the others
        for name, sender in senders[turn % 3 :] + senders[: turn % 3]:
            rates[name].append(sender())
    print(f"\n| Slices a second by C-STORE, {ROUNDS} rounds | Median | Range | Ratio |\n|---|---|---|---|")
    for name, each in rates.items():
        ratio = statistics.median(each) / statistics.median(rates["empty ledger"])
        print(f"| {name} | {statistics.median(each):.0f} | {min(each):.0f}–{max(each):.0f} | {ratio:.2f} |")


@contextmanager
def watched(http: httpx.Client) -> Iterator[None]:
    """Refresh the overview, as an open browser does, for as long as the block runs."""
    stop = threading.Event()

    def watch() -> None:
        while True:
            http.get("/").raise_for_status()
            if stop.wait(REFRESH_SECONDS):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()


def main(source: Path, keep: Path | None = None) -> None:
    """Measure with the series in `source`. The crowded ledger is kept in `keep`, if that is given."""
    images = [dcmread(path) for path in sorted(source.rglob("*.dcm"))]
    for image in images:
        if image.file_meta.TransferSyntaxUID.is_compressed:
            image.decompress()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        empty, full = service(folder / "empty"), service(folder / "full")
        full.data_dir.mkdir()
        shutil.copy(crowded_ledger(keep or folder), DataDirectory(full.data_dir).ledger)
        os.sync()
        with empty, full:
            wait_until(lambda: all("first, open" in node.log for node in (empty, full)))  # the start is over
            token = DataDirectory(full.data_dir).command_token.read_text()
            full.http.headers["Authorization"] = f"Bearer {token}"
            print(f"{STUDIES:,} studies; {len(images)} slices a round; {REQUESTS} requests for each page")
            rest = {path: milliseconds(full.http, path) for path in PATHS}  # first visits included
            receiving(empty, full, images, folder / "series")
            pages(full, rest, folder / "series")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
