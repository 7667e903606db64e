"""What `analyze` shows in the terminal."""

from collections import defaultdict
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from worker.intake.scan import Scan
from worker.intake.selection import SeriesSelection
from worker.protocol.findings import AnalysisStatus
from worker.results.findings import Findings
from worker.results.text import changes, lesions, table, wording

_STYLES = {
    AnalysisStatus.ANALYSED: "bold",
    AnalysisStatus.PARTLY_ANALYSED: "bold yellow",
    AnalysisStatus.NOT_ANALYSED: "bold red",
}
_NAMED_FILES = 3
_WIDE_TERMINAL = 125  # columns that the whole table needs


class StatusLine(Progress):
    """One line that says what is being done and for how long. It shows only in a terminal."""

    def __init__(self, console: Console, prefix: str = "") -> None:
        columns = SpinnerColumn(), TextColumn(prefix + "{task.description}"), TimeElapsedColumn()
        super().__init__(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._line = self.add_task("Choosing a series", total=None)

    def __call__(self, text: str) -> None:
        """Show what is being done now."""
        self.update(self._line, description=text)


def printable(text: object) -> str:
    """Make text safe for a terminal: a file's name can hold escapes, or bytes that are no text at all."""
    return "".join(c if c.isprintable() else "?" for c in str(text))


def print_skipped(console: Console, skipped: dict[Path, str]) -> None:
    """Print the files that were skipped, naming the first few for each reason."""
    by_reason = defaultdict(list)
    for path, reason in skipped.items():
        by_reason[reason].append(path)
    for reason, paths in by_reason.items():
        for path in paths[:_NAMED_FILES]:
            console.print(f"Skipped {printable(path)}: {reason}.", style="yellow")
        if more := len(paths[_NAMED_FILES:]):
            console.print(f"Skipped {more:,} more for the same reason.", style="yellow")


def print_result(
    console: Console, findings: Findings, scan: Scan | None, selection: SeriesSelection, folder: Path
) -> None:
    """Print one study's outcome, nodules, comparison and advice, and where its results were written."""

    def line(text: str, style: str = "") -> None:
        console.print(text, style=style, soft_wrap=True)

    line(f"Study {findings.study_uid}", "dim")
    line(wording.headline(findings), _STYLES[findings.status])
    for reason in findings.reasons:
        line(f"  {reason}")
    if findings.status is not AnalysisStatus.ANALYSED or findings.opacities:
        line(f"  {wording.meaning(findings)}")
    if findings.is_clear:
        line(f"  {wording.NOT_SEARCHED}")
    if scan:
        for letter, opacity in findings.lettered_opacities.items():
            line(f"{lesions.opacity_name(letter)}: {table.opacity_line(opacity, scan)}")
        if findings.listed_nodules:
            console.print(_table(findings, scan, console.width))
        if findings.small_nodules:
            line(table.small_marks_line(findings, scan), "dim")
    if comparison := findings.comparison:
        line(changes.title(comparison), "bold")
        for sentence in (
            changes.tally(findings, comparison),
            *changes.absences(comparison),
            *comparison.cautions,
        ):
            line(f"  {sentence}")
    if advice := findings.advice:
        line(wording.advice_title(advice), "bold")
        if_rejected = advice.if_rejected.action if advice.if_rejected else ""
        for sentence in filter(None, (advice.action, *advice.caveats, if_rejected, advice.reason)):
            line(f"  {sentence}")
    for note in findings.notes:
        line(f"Note: {note}")
    if scan:
        line(f"Analysed: {wording.series(scan)}", "dim")
        for series in selection.series:
            if not series.chosen and series.series_uid not in scan.stack.series_uids:
                line(
                    f"Series {series.number or series.series_uid} {series.description}: {series.reason}",
                    "dim",
                )
    line(f"Results: {printable(folder)}\n")


def _table(findings: Findings, scan: Scan, width: int) -> Table:
    headings = table.columns(findings)
    if width < _WIDE_TERMINAL:
        headings = tuple(each for each in headings if not each.startswith(("Mean", "Volume", "Suspicion")))
    columns = (Column(heading, overflow="fold") for heading in headings)
    grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for nodule in findings.listed_nodules:
        number, *cells = map(table.row(findings, nodule, scan).__getitem__, headings)
        style = "bold rgb({},{},{})".format(*lesions.colour(nodule.number))
        grid.add_row(Text(number, style), *cells, style="dim" if lesions.is_possible(nodule) else None)
    return grid
