"""The `export` command: which signed studies go into a data folder, and why any other does not."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from pydicom import Dataset
from rich.progress import track

from dicom_node.admin import terminal
from dicom_node.admin.words import counted
from dicom_node.config.data_directory import DataDirectory
from dicom_node.config.errors import UserError
from dicom_node.config.settings import Settings
from dicom_node.export.pseudonyms import Pseudonyms
from dicom_node.ledger import audit, images, results, reviews, signed_studies, studies
from dicom_node.ledger.database import Ledger, Transaction
from dicom_node.ledger.signed_studies import SignedStudy
from worker.cad.anatomy.lungs import NoLungsError
from worker.cad.volume import Volume
from worker.intake.attributes import text_of
from worker.intake.scan import LoadError, load_scan
from worker.protocol.dicom_file import UnreadableFile, read_object
from worker.protocol.findings import AnalysisStatus
from worker.review.record import Record
from worker.training.data.labels import DataError
from worker.training.data.site_folder import Reference, SiteFolder

POLL_SECONDS = 1

_GONE = "the images are gone; send them again, or use --fetch while the node runs"


class _LeftOut(Exception):
    """A study cannot be exported. The message is a clause without patient data."""


def run(settings: Settings, out: Path, split: str | None, fetch: bool, say: Callable[[str], None]) -> int:
    """Bring a data folder up to date with the signed studies, and return the exit status."""
    home = DataDirectory(settings.data_dir)
    try:
        if not home.ledger.exists():
            raise UserError(f"No node has run in {home.root}.")
        if home.ledger.stat().st_uid != os.geteuid():
            raise UserError(f"Run this as the user that owns {home.root}.")
        if fetch and not home.is_occupied():
            raise UserError(f"--fetch needs the node, and none is running in {home.root}.")
        os.umask(0o077)
        with closing(signed_studies.open_unchanged(home.ledger)) as ledger:
            return _Export(settings, ledger, out, split, fetch).run(say)
    except OSError as error:
        raise UserError(f"The export failed. Cannot use {error.filename or out}: {error.strerror}.") from None
    except DataError as error:
        raise UserError(f"The export failed: {error}") from None


class _Export:
    """One run of the command."""

    def __init__(self, settings: Settings, ledger: Ledger, out: Path, split: str | None, fetch: bool) -> None:
        self._settings, self._ledger, self._out, self._split, self._fetch = (
            settings,
            ledger,
            out,
            split,
            fetch,
        )
        with ledger.read() as db:
            self._studies = signed_studies.every_signed_study(db)
            self._names = Pseudonyms(signed_studies.pseudonym_key(db), self._studies)
        self._folder = SiteFolder(out, self._names.prefix)

    def run(self, say: Callable[[str], None]) -> int:
        """Export every study, say what became of them, and return 3 if any was left out."""
        if not self._studies and not self._folder.unlisted_scans():
            raise UserError("No study has been signed yet, so there is nothing to export.")
        self._out.mkdir(parents=True, exist_ok=True)
        scans, nodules, left_out = Counter[str](), Counter[str](), defaultdict(list)
        # In the order of the pseudonyms, so that the files' times do not tell the order of the studies.
        for study in track(sorted(self._studies, key=self._names.patient), "Exporting", transient=True):
            split = self._split or self._names.split(study)
            try:
                nodules[split] += self._add(study, split)
                scans[split] += 1
            except (_LeftOut, LoadError, NoLungsError, DataError) as error:
                left_out[str(error).rstrip(".")].append(study.id)
        self._folder.write_tables()
        for split in sorted(scans):
            say(f"{split}: {counted(scans[split], 'scan')} with {counted(nodules[split], 'nodule')}.")
        for reason, numbers in left_out.items():
            say(f"Left out, as {reason}: {'studies' if numbers[1:] else 'study'} {_listed(numbers)}.")
        for folder in self._folder.unlisted_scans():
            say(f"No table lists {folder} any more. Delete it and its cubes if its patient was erased.")
        return 3 if left_out else 0

    def _add(self, study: SignedStudy, split: str) -> int:
        """Put one study in the folder, and return the number of its nodules."""
        with self._ledger.read() as db:
            result = self._standing_result(db, study)
        if result.status is not AnalysisStatus.ANALYSED:
            raise _LeftOut("part of the lungs was not analysed")
        findings = result.findings
        name, reference = self._names.scan(study, findings["series_uid"]), Reference.of(findings)
        if not self._folder.has_scan(name):
            scan = self._load(study)
            with self._ledger.write() as db:
                audit.add(db, audit.Access("(command line)", "", "export", study.uid, ""))
            self._folder.write_scan(name, scan, reference)
        self._folder.label(name, self._names.patient(study), split, reference)
        return len(reference.nodules)

    def _standing_result(self, db: Transaction, study: SignedStudy) -> results.Result:
        result = results.current(db, study.id)
        if not result or result.id != study.result_id:
            raise _LeftOut("the result changed during the export; run it again")
        if studies.get(db, study.id).identity_in_doubt or results.is_outdated(db, result.id):
            raise _LeftOut("the patient is in doubt")
        return result

    def _load(self, study: SignedStudy) -> Volume:
        """Load the very slices that the reader saw."""
        with self._ledger.read() as db:
            record = reviews.record_of(db, results.as_analysed(db, self._standing_result(db, study)).id)
        assert record  # a signature keeps it
        stack = Record.from_json(record).stack
        if self._fetch:
            self._fetch_again(study)
        with self._ledger.read() as db:
            self._standing_result(db, study)  # the archive may have corrected the patient since
            files = [
                each.file for each in images.kept_files(db, study.id) if each.series_uid in stack.series_uids
            ]
        if not files:
            raise _LeftOut(_GONE)
        scan = load_scan(stack, self._datasets(files))
        if len(scan.stack.slices) < len(stack.slices):
            raise _LeftOut(_GONE)
        return scan.volume

    def _datasets(self, files: list[str]) -> Iterator[Dataset]:
        spool = DataDirectory(self._settings.data_dir).spool
        for file in files:
            try:
                with (spool / file).open("rb") as opened:
                    dataset = read_object(opened)
            except (FileNotFoundError, UnreadableFile):
                raise _LeftOut(_GONE) from None
            if text_of(dataset, "BurnedInAnnotation").upper() == "YES":
                raise _LeftOut("the images say that they have text burnt in")
            yield dataset

    def _fetch_again(self, study: SignedStudy) -> None:
        path = f"/api/studies/{study.id}/images/fetch"
        try:
            state = terminal.ask(self._settings, "POST", path)
            while state["fetching"]:
                time.sleep(POLL_SECONDS)
                state = terminal.ask(self._settings, "GET", path)
        except UserError as error:
            raise _LeftOut(f"the images could not be fetched ({error})") from None
        if not state["ready"]:
            raise _LeftOut(f"the images could not be fetched ({state['problem']})")


def _listed(numbers: list[int]) -> str:
    return ", ".join(map(str, sorted(numbers)))
