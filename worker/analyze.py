"""The `analyze` command: studies on disk in, results on disk out, with no services."""

import json
import re
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

from pydicom import Dataset
from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from worker.findings import Findings, Status
from worker.intake.choice import Choice, Verdict, choose
from worker.intake.files import Study, search
from worker.intake.scan import Scan
from worker.intake.stack import Stack
from worker.options import Options
from worker.results import wording
from worker.results.findings_json import findings_json
from worker.results.identity import Kind, is_ours

EXIT_CANNOT_WRITE = 1
EXIT_NOT_ANALYSED = 3

_OUR_FILES = re.compile(rf"findings\.json|report\.html|({'|'.join(Kind)})-\d+\.dcm")
_STYLES = {Status.ANALYSED: "bold", Status.PARTLY_ANALYSED: "bold yellow", Status.NOT_ANALYSED: "bold red"}
_NAMED_FILES = 3
_WIDE_TERMINAL = 105  # columns that the whole table needs


@dataclass(frozen=True)
class _Result:
    findings: Findings
    scan: Scan | None = None
    objects: list[Dataset] = field(default_factory=list)
    report: str = ""
    stages: dict = field(default_factory=dict)


def run(path: Path, out: Path, options: Options, stages: bool = False) -> int:
    """Writes a folder in `out` for each study under `path`, and returns the exit status."""
    console = Console(markup=False, highlight=False, emoji=False)
    errors = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)
    with warnings.catch_warnings():
        # Real headers break rules all the time. What bears on a result is said in the result.
        warnings.filterwarnings("ignore", module="(pydicom|highdicom)")
        with _Activity(errors) as say:
            found = search(path, is_ours, lambda count: say(f"Reading headers: file {count:,}"))
        _print_skipped(errors, found.skipped)
        if not found.studies:
            errors.print(f"No DICOM study was found in {_printable(path)}.", style="bold red")
            return EXIT_NOT_ANALYSED

        statuses = []
        for number, study in enumerate(found.studies, 1):
            folder = out / study.uid
            try:
                _clear(folder)
                with _Activity(errors, f"Study {number} of {len(found.studies)}: ") as say:
                    choice = choose(study.headers)
                    result = _result(study, choice, options, stages, say)
                    _write(folder, result)
            except OSError as error:
                errors.print(f"Cannot write to {_printable(folder)}: {error.strerror}.", style="bold red")
                return EXIT_CANNOT_WRITE
            _print_result(console, result, choice, folder)
            statuses.append(result.findings.status)
    console.print(wording.DISCLAIMER, style="dim")
    return EXIT_NOT_ANALYSED if Status.NOT_ANALYSED in statuses else 0


def _result(
    study: Study, choice: Choice, options: Options, stages: bool, say: Callable[[str], None]
) -> _Result:
    if choice.verdict in (Verdict.NOT_OURS, Verdict.PATIENT_CONFLICT):
        return _Result(Findings.not_analysed(study.uid, *choice.reasons))
    if choice.verdict is Verdict.CANNOT_ANALYSE:
        return _notice(study, Findings.not_analysed(study.uid, *choice.reasons))
    try:
        return _analysed(study, choice, options, stages, say)
    except Exception as error:  # one study must neither stop the rest nor end in silence
        reason = f"The analysis failed ({type(error).__name__}: {_printable(error)[:200]})."
        return _notice(study, Findings.not_analysed(study.uid, reason))


def _analysed(
    study: Study, choice: Choice, options: Options, stages: bool, say: Callable[[str], None]
) -> _Result:
    say("Loading the models")
    # These take most of the start-up time, which a study that is turned away is spared.
    from worker.pipeline import analyse
    from worker.results.build import build
    from worker.results.illustrations import illustrate
    from worker.results.report import report_html
    from worker.results.stages import stage_pictures

    analysis = analyse([_with_disputes(stack, study) for stack in choice.stacks], study.fetch, options, say)
    findings, scan, lungs, source = analysis.findings, analysis.scan, analysis.lungs, analysis.source
    if scan is None or lungs is None or source is None:
        return _notice(study, findings)
    say("Writing the results")
    pictures = illustrate(findings, scan, lungs)
    return _Result(
        findings,
        scan,
        build(findings, scan, source, lungs, pictures=pictures),
        report_html(findings, scan, source, lungs, pictures),
        stage_pictures(findings, scan, lungs, analysis.marks) if stages else {},
    )


def _notice(study: Study, findings: Findings) -> _Result:
    from worker.results.notice import notice
    from worker.results.report import report_html

    return _Result(
        findings, None, notice(findings, study.source), report_html(findings, None, study.source, None)
    )


def _with_disputes(stack: Stack, study: Study) -> Stack:
    if not (count := study.disputed(stack)):
        return stack
    reason = f"For {count} of the images, files with the same UID differ; only one of each was analysed."
    return replace(stack, reasons=(*stack.reasons, reason))


def _clear(folder: Path) -> None:
    """An earlier run's segmentation must not be left beside a result that has none."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in [
        *folder.glob("stages/*.png"),
        *(f for f in folder.iterdir() if _OUR_FILES.fullmatch(f.name)),
    ]:
        file.unlink()


def _write(folder: Path, result: _Result) -> None:
    for dataset in result.objects:
        name = f"{Kind.of(dataset.SOPClassUID)}-{dataset.InstanceNumber}.dcm"
        dataset.save_as(folder / name, enforce_file_format=True)
    if result.report:
        (folder / "report.html").write_text(result.report, encoding="utf-8")
    for stem, picture in result.stages.items():
        (folder / "stages").mkdir(exist_ok=True)
        picture.save(folder / "stages" / f"{stem}.png", compress_level=3)
    # Last, so that where it exists the rest does too.
    text = json.dumps(findings_json(result.findings, result.scan), indent=2)
    (folder / "findings.json").write_text(f"{text}\n", encoding="utf-8")


class _Activity(Progress):
    """One line that says what is being done and for how long. It shows only in a terminal."""

    def __init__(self, console: Console, prefix: str = "") -> None:
        columns = SpinnerColumn(), TextColumn(prefix + "{task.description}"), TimeElapsedColumn()
        super().__init__(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._line = self.add_task("Choosing a series", total=None)

    def __call__(self, text: str) -> None:
        self.update(self._line, description=text)


def _printable(text: object) -> str:
    """A file's name can hold terminal escapes, or bytes that are no text at all."""
    return "".join(c if c.isprintable() else "?" for c in str(text))


def _print_skipped(console: Console, skipped: dict[Path, str]) -> None:
    by_reason = defaultdict(list)
    for path, reason in skipped.items():
        by_reason[reason].append(path)
    for reason, paths in by_reason.items():
        for path in paths[:_NAMED_FILES]:
            console.print(f"Skipped {_printable(path)}: {reason}.", style="yellow")
        if more := len(paths[_NAMED_FILES:]):
            console.print(f"Skipped {more:,} more for the same reason.", style="yellow")


def _print_result(console: Console, result: _Result, choice: Choice, folder: Path) -> None:
    def line(text: str, style: str = "") -> None:
        console.print(text, style=style, soft_wrap=True)

    findings, scan = result.findings, result.scan
    line(f"Study {findings.study_uid}", "dim")
    line(wording.headline(findings), _STYLES[findings.status])
    for reason in findings.reasons:
        line(f"  {reason}")
    if findings.status is not Status.ANALYSED:
        line(f"  {wording.meaning(findings)}")
    if scan and findings.nodules:
        console.print(_table(findings, scan, console.width))
    if advice := findings.advice:
        line(wording.advice_title(advice), "bold")
        for sentence in (advice.action, *advice.caveats):
            line(f"  {sentence}")
    for note in findings.notes:
        line(f"Note: {note}")
    if scan:
        line(f"Analysed: {wording.series(scan)}", "dim")
        for series in choice.series:
            if not series.chosen and series.series_uid != findings.series_uid:
                line(
                    f"Series {series.number or series.series_uid} {series.description}: {series.reason}",
                    "dim",
                )
    line(f"Results: {_printable(folder)}\n")


def _table(findings: Findings, scan: Scan, width: int) -> Table:
    shown = [
        width >= _WIDE_TERMINAL or not heading.startswith(("Mean", "Volume")) for heading in wording.COLUMNS
    ]
    columns = (Column(heading, overflow="fold") for heading in compress(wording.COLUMNS, shown))
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for nodule in findings.nodules:
        number, *cells = compress(wording.row(nodule, scan), shown)
        table.add_row(Text(number, "bold rgb({},{},{})".format(*wording.colour(nodule.number))), *cells)
    return table
