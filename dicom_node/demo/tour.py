"""Runs the demo and tells what happens."""

import logging
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from pydicom import Dataset
from rich import box
from rich.console import Console
from rich.table import Table

from dicom_node import service
from dicom_node.admin import accounts
from dicom_node.config.errors import UserError
from dicom_node.config.settings import (
    DestinationSettings,
    DicomSettings,
    PriorSettings,
    Settings,
    StorageSettings,
    TimingSettings,
    WebSettings,
)
from dicom_node.demo import hospital, phantom
from dicom_node.ledger import deliveries, results, study_lists
from dicom_node.ledger.accounts import Role
from dicom_node.ledger.states import SETTLED, StudyState
from dicom_node.ledger.studies import Study
from dicom_node.node import Node
from dicom_node.runtime.ports import listen
from worker.intake import files
from worker.protocol import logs
from worker.protocol.findings import AnalysisStatus

OUT = Path("pulmonode-demo")
# The demo's scanner never stalls, so there is no call for the waits that guard against one that does.
TIMING = TimingSettings(pause_seconds=1, quiet_seconds=1, long_wait_seconds=2, deadline_seconds=600)
AT_REST = (*SETTLED, StudyState.CONFLICT, StudyState.UNDELIVERED)
NOT_ANALYSED_STATUS = 3  # as for `analyze`


def run(folder: Path | None, once: bool) -> int:
    """Start the service, send it `folder` or a phantom, print the result, and return the exit status."""
    logs.set_up(logging.WARNING)
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    stop = service.stop_signal()
    with (
        tempfile.TemporaryDirectory(prefix="pulmonode-") as data_dir,
        hospital.pacs(OUT) as pacs,
        service.running(_settings(Path(data_dir), pacs)) as node,
    ):
        dicom = node.settings.dicom
        console.print(
            f"Pulmonode is listening as {dicom.ae_title} on port {dicom.port}, with a stand-in PACS."
        )
        with console.status("Sending by C-STORE"):
            images = takewhile(lambda _: not stop.is_set(), _images(folder, console))
            answers = Counter(hospital.scan(images, dicom))
        for refusal, count in answers.items():
            console.print(f"{count} refused: {refusal}." if refusal else f"Sent {count} images.")
        with console.status("Analysing"):
            studies = _wait(node, stop)
        for study in studies:
            _show(console, node, study)
        if not once and not stop.is_set():
            _invite(console, node)
            logs.set_up()
            stop.wait()
    analysed = studies and all(
        each.outcome in (AnalysisStatus.ANALYSED, AnalysisStatus.PARTLY_ANALYSED) for each in studies
    )
    return 0 if analysed or not once else NOT_ANALYSED_STATUS


def _settings(data_dir: Path, pacs: DestinationSettings) -> Settings:
    """Make the demo's settings, with the usual ports if they are free.

    No configuration is read, so that no real PACS gets a phantom.
    """
    dicom, web = DicomSettings(port=_free(DicomSettings().port)), WebSettings(port=_free(WebSettings().port))
    storage = StorageSettings(min_free_mb=64)
    return Settings(
        data_dir=data_dir,
        priors=PriorSettings(compare=False),
        dicom=dicom,
        web=web,
        destinations=(pacs,),
        timing=TIMING,
        storage=storage,
    )


def _free(port: int) -> int:
    try:
        probe = listen("127.0.0.1", port)
    except OSError:
        probe = listen("127.0.0.1", 0)
    with probe:
        return probe.getsockname()[1]


def _images(folder: Path | None, console: Console) -> Iterator[Dataset]:
    if folder is None:
        sizes = ", ".join(f"{each.diameter_mm:g}" for each in phantom.NODULES)
        console.print(f"Generating a chest CT with nodules of {sizes} mm.")
        yield from phantom.datasets(phantom.thorax())
        return
    found = files.find_studies(folder)
    if found.skipped:
        console.print(f"{len(found.skipped)} files are left out, such as {next(iter(found.skipped))}.")
    if not found.studies:
        raise UserError(f"There is no DICOM study in {folder}.")
    for study in found.studies:
        for path in study.every_file:
            try:
                yield files.read_file(path)
            except files.FileError as error:
                console.print(f"{path} is left out: {error}.")


def _wait(node: Node, stop: threading.Event) -> list[Study]:
    while not stop.wait(0.1):
        with node.ledger.read() as db:
            studies = study_lists.every_study(db)
        if all(each.state in AT_REST and each.review_at is None for each in studies):
            return studies
    return []


def _show(console: Console, node: Node, study: Study) -> None:
    with node.ledger.read() as db:
        result = results.current(db, study.id)
        kinds = Counter(each.kind.upper() for each in deliveries.of_result(db, result.id)) if result else {}
    console.print()
    if not result:
        console.print(f"Study {study.uid}: nothing was sent. {study.reason}")
        return
    findings = result.findings
    console.print(findings["headline"], style="bold")
    for sentence in (*findings["reasons"], *findings["notes"]):
        console.print(sentence)
    if findings["nodules"]:
        table = Table(
            "Nodule", "Side", "Texture", "Size, mm", "Volume, mm³", "Confidence", box=box.SIMPLE_HEAD
        )
        for each in findings["nodules"]:
            size = f"{each['long_axis_mm']:.1f} × {each['short_axis_mm']:.1f}"
            facts = (
                each["side"],
                each["texture"],
                size,
                f"{each['volume_mm3']:,}",
                f"{min(each['confidence'], 0.99):.0%}",
            )
            table.add_row(str(each["number"]), *facts)
        console.print(table)
    if study.delivery_seconds:
        objects = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        console.print(f"The PACS had {objects} {study.delivery_seconds:.1f} s after the last image.")
        console.print(f"They are in {OUT / study.uid}; open sc-1.png for the summary.")


def _invite(console: Console, node: Node) -> None:
    """Give the visitor an account that may both run the node and sign a report."""
    dicom, web = node.settings.dicom, node.settings.web
    with node.ledger.write() as db:
        welcome = accounts.invite(db, accounts.add_user(db, "demo", Role.READER_AND_ADMINISTRATOR))
    console.print(f"\nSend it more: storescu -aec {dicom.ae_title} +sd +r {dicom.host} {dicom.port} FOLDER")
    console.print(f"Open the console, and choose a password: {web.link(welcome)}")
    console.print(f"Then review and sign the result: {web.link('/review/next')}")
    console.print("Ctrl-C stops it.")
