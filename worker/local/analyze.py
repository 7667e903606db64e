"""The `analyze` command: studies on disk in, results on disk out, with no services."""

import gc
import json
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydicom import Dataset
from rich.console import Console

from worker.intake.files import LocalStudy, find_studies
from worker.intake.scan import Scan
from worker.intake.selection import SeriesSelection, Verdict, select_series
from worker.local.terminal import StatusLine, print_result, print_skipped, printable
from worker.priors.on_disk import priors_on_disk
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import ResultType, is_ours
from worker.protocol.options import Options
from worker.results.findings import Findings
from worker.results.findings_json import findings_json
from worker.results.omissions import Omissions
from worker.results.text import wording

EXIT_CANNOT_WRITE = 1
EXIT_NOT_ANALYSED = 3

_IDENTITY_CONFLICT = "The images of this study differ in the patient's name, birth date, sex or issuer of ID."
_OUR_FILES = re.compile(rf"findings\.json|report\.html|({'|'.join(ResultType)})-\d+\.dcm")


@dataclass(frozen=True)
class _Result:
    findings: Findings
    scan: Scan | None = None
    objects: list[Dataset] = field(default_factory=list)
    report: str = ""
    stages: dict = field(default_factory=dict)


@dataclass(frozen=True)
class _PriorFolders:
    """The studies under `--prior`. Their own results may lie in `out`."""

    studies: Sequence[LocalStudy]
    out: Path


def run(path: Path, out: Path, options: Options, stages: bool = False, priors: Sequence[Path] = ()) -> int:
    """Analyse every study under `path` into a folder of its own in `out`, and return the exit status."""
    console = Console(markup=False, highlight=False, emoji=False)
    errors = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)
    with warnings.catch_warnings():
        # Real headers break rules all the time. What bears on a result is said in the result.
        warnings.filterwarnings("ignore", module="(pydicom|highdicom)")
        with StatusLine(errors) as progress:
            found = find_studies(
                path, ignore=is_ours, progress=lambda count: progress(f"Reading headers: file {count:,}")
            )
            earlier = find_studies(*priors, ignore=is_ours)
        print_skipped(errors, found.skipped | earlier.skipped)
        if not found.studies:
            errors.print(f"No DICOM study was found in {printable(path)}.", style="bold red")
            return EXIT_NOT_ANALYSED

        for doubtful in (study for study in earlier.studies if study.has_identity_conflict):
            errors.print(
                f"Skipped the prior {doubtful.uid}: its images name several patients.", style="yellow"
            )
        usable = [study for study in earlier.studies if not study.has_identity_conflict]
        others = _PriorFolders(usable, out) if priors else None
        statuses = []
        for number, study in enumerate(found.studies, 1):
            folder, result = out / study.uid, None
            if number > 1:
                gc.collect()
            try:
                _clear(folder)
                with StatusLine(errors, f"Study {number} of {len(found.studies)}: ") as progress:
                    selection = select_series(study.headers)
                    result = _result(study, selection, others, options, stages, progress)
                    _write(folder, result)
            except OSError as error:
                errors.print(f"Cannot write to {printable(folder)}: {error.strerror}.", style="bold red")
                return EXIT_CANNOT_WRITE
            print_result(console, result.findings, result.scan, selection, folder)
            statuses.append(result.findings.status)
    console.print(wording.DISCLAIMER, style="dim")
    return EXIT_NOT_ANALYSED if AnalysisStatus.NOT_ANALYSED in statuses else 0


def _result(
    study: LocalStudy,
    selection: SeriesSelection,
    others: _PriorFolders | None,
    options: Options,
    stages: bool,
    progress: Callable[[str], None],
) -> _Result:
    if selection.verdict is Verdict.PATIENT_CONFLICT:  # a page would have to name one of the patients
        return _Result(Findings.not_analysed(study.uid, *selection.reasons))
    if study.has_identity_conflict:
        return _Result(Findings.not_analysed(study.uid, _IDENTITY_CONFLICT))
    if selection.verdict is Verdict.NOT_OURS:
        return _page(study, Findings.not_analysed(study.uid, *selection.reasons))
    if selection.verdict is Verdict.CANNOT_ANALYSE:
        return _notice(study, Findings.not_analysed(study.uid, *selection.reasons))
    try:
        return _analysed(study, selection, others, options, stages, progress)
    except Exception as error:  # one study must neither stop the rest nor end in silence
        reason = f"The analysis failed ({type(error).__name__}: {printable(error)[:200]})."
        return _notice(study, Findings.not_analysed(study.uid, reason))


def _analysed(
    study: LocalStudy,
    selection: SeriesSelection,
    others: _PriorFolders | None,
    options: Options,
    stages: bool,
    progress: Callable[[str], None],
) -> _Result:
    progress("Loading the models")
    # These take most of the start-up time, which a study that is turned away is spared.
    from worker.pipeline import analyse
    from worker.results.build import build_result_objects
    from worker.results.html.report import report_html
    from worker.results.pictures.illustrations import illustrate
    from worker.results.pictures.stages import stage_pictures

    by_uid = {each.uid: each for each in (*(others.studies if others else ()), study)}
    analysis = analyse(
        selection.candidates(),
        lambda stack: by_uid[stack.study_uid].fetch(stack),
        options,
        progress,
        priors_on_disk(study, selection.stacks[0], others.studies, others.out) if others else None,
    )
    findings, scan, lungs, source = analysis.findings, analysis.scan, analysis.lungs, analysis.source
    if scan is None or lungs is None or source is None:
        return _notice(study, findings)
    progress("Writing the results")
    pictures = illustrate(findings, scan, lungs)
    omissions = Omissions()
    objects = omissions.attempt(
        "The DICOM results", build_result_objects, findings, scan, source, lungs, pictures=pictures
    )
    page = omissions.attempt(
        "The report page", report_html, omissions.noted(findings), scan, source, lungs, pictures
    )
    drawn = None
    if stages:
        drawn = omissions.attempt(
            "The pictures of the stages", stage_pictures, findings, scan, lungs, analysis.marks
        )
    return _Result(omissions.noted(findings), scan, objects or [], page or "", drawn or {})


def _page(study: LocalStudy, findings: Findings) -> _Result:
    from worker.results.html.report import report_html

    return _Result(findings, report=report_html(findings, None, study.source, None))


def _notice(study: LocalStudy, findings: Findings) -> _Result:
    from worker.results.notice import build_notice

    return replace(_page(study, findings), objects=build_notice(findings, study.source))


def _clear(folder: Path) -> None:
    """Remove an earlier run's files, lest its segmentation stay beside a result that has none."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in [
        *folder.glob("stages/*.png"),
        *(f for f in folder.iterdir() if _OUR_FILES.fullmatch(f.name)),
    ]:
        file.unlink()


def _write(folder: Path, result: _Result) -> None:
    for dataset in result.objects:
        name = f"{ResultType.of(dataset.SOPClassUID)}-{dataset.InstanceNumber}.dcm"
        dataset.save_as(folder / name, enforce_file_format=True)
    if result.report:
        (folder / "report.html").write_text(result.report, encoding="utf-8")
    for stem, picture in result.stages.items():
        (folder / "stages").mkdir(exist_ok=True)
        picture.save(folder / "stages" / f"{stem}.png", compress_level=3)
    # Last, so that where it exists the rest does too.
    text = json.dumps(findings_json(result.findings, result.scan), indent=2)
    (folder / "findings.json").write_text(f"{text}\n", encoding="utf-8")
