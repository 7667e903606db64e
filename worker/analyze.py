"""The `analyze` command: studies on disk in, results on disk out, with no services."""

import gc
import json
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from pydicom import Dataset
from rich.console import Console

from worker.findings import Findings, Status
from worker.intake.choice import Choice, Verdict, choose
from worker.intake.files import Study, search
from worker.intake.priors import Prior, Priors, Reported, disagreement, preferred, taken
from worker.intake.scan import Scan
from worker.intake.stack import Stack
from worker.options import Options
from worker.results import wording
from worker.results.findings_json import findings_json
from worker.results.identity import Kind, is_ours
from worker.terminal import Activity, print_result, print_skipped, printable

EXIT_CANNOT_WRITE = 1
EXIT_NOT_ANALYSED = 3

_OUR_FILES = re.compile(rf"findings\.json|report\.html|({'|'.join(Kind)})-\d+\.dcm")


@dataclass(frozen=True)
class _Result:
    findings: Findings
    scan: Scan | None = None
    objects: list[Dataset] = field(default_factory=list)
    report: str = ""
    stages: dict = field(default_factory=dict)


@dataclass(frozen=True)
class _Others:
    """The studies under `--prior`. Their own results may lie in `out`."""

    studies: Sequence[Study]
    out: Path

    def priors_for(self, study: Study, current: Stack) -> Priors:
        """The latest chest CT that may be this patient's and earlier; else the one that comes nearest."""

        def fitness(other: Study) -> tuple[object, ...]:
            same, (day, _) = not disagreement(study.source, other.source), taken(study.source)
            later = day > date.min and taken(other.source) > taken(study.source)
            return other.uid != study.uid, same, not later, taken(other.source)

        reason = "No DICOM study was found under --prior."
        for other in sorted(self.studies, key=fitness, reverse=True):
            if why := disagreement(study.source, other.source):
                return Priors(otherwise=Prior.NOT_COMPARED, reason=why)
            choice = choose(other.headers)
            if stack := preferred(choice.stacks, current):
                return Priors((stack,), reported=self._reported(other))
            reason = choice.reasons[0]
        return Priors(reason=reason)

    def _reported(self, study: Study) -> tuple[Reported, ...]:
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            return tuple(Reported.all_in(json.loads((self.out / study.uid / "findings.json").read_bytes())))
        return ()


def run(path: Path, out: Path, options: Options, stages: bool = False, prior: Path | None = None) -> int:
    """Writes a folder in `out` for each study under `path`, and returns the exit status."""
    console = Console(markup=False, highlight=False, emoji=False)
    errors = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)
    with warnings.catch_warnings():
        # Real headers break rules all the time. What bears on a result is said in the result.
        warnings.filterwarnings("ignore", module="(pydicom|highdicom)")
        with Activity(errors) as say:
            found = search(path, is_ours, lambda count: say(f"Reading headers: file {count:,}"))
            earlier = search(prior, is_ours) if prior else None
        print_skipped(errors, found.skipped | (earlier.skipped if earlier else {}))
        if not found.studies:
            errors.print(f"No DICOM study was found in {printable(path)}.", style="bold red")
            return EXIT_NOT_ANALYSED

        others = _Others(earlier.studies, out) if earlier else None
        statuses = []
        for number, study in enumerate(found.studies, 1):
            folder, result = out / study.uid, None
            if number > 1:
                gc.collect()
            try:
                _clear(folder)
                with Activity(errors, f"Study {number} of {len(found.studies)}: ") as say:
                    choice = choose(study.headers)
                    result = _result(study, choice, others, options, stages, say)
                    _write(folder, result)
            except OSError as error:
                errors.print(f"Cannot write to {printable(folder)}: {error.strerror}.", style="bold red")
                return EXIT_CANNOT_WRITE
            print_result(console, result.findings, result.scan, choice, folder)
            statuses.append(result.findings.status)
    console.print(wording.DISCLAIMER, style="dim")
    return EXIT_NOT_ANALYSED if Status.NOT_ANALYSED in statuses else 0


def _result(
    study: Study,
    choice: Choice,
    others: _Others | None,
    options: Options,
    stages: bool,
    say: Callable[[str], None],
) -> _Result:
    if choice.verdict in (Verdict.NOT_OURS, Verdict.PATIENT_CONFLICT):
        return _Result(Findings.not_analysed(study.uid, *choice.reasons))
    if choice.verdict is Verdict.CANNOT_ANALYSE:
        return _notice(study, Findings.not_analysed(study.uid, *choice.reasons))
    try:
        return _analysed(study, choice, others, options, stages, say)
    except Exception as error:  # one study must neither stop the rest nor end in silence
        reason = f"The analysis failed ({type(error).__name__}: {printable(error)[:200]})."
        return _notice(study, Findings.not_analysed(study.uid, reason))


def _analysed(
    study: Study,
    choice: Choice,
    others: _Others | None,
    options: Options,
    stages: bool,
    say: Callable[[str], None],
) -> _Result:
    say("Loading the models")
    # These take most of the start-up time, which a study that is turned away is spared.
    from worker.pipeline import analyse
    from worker.results.build import build
    from worker.results.illustrations import illustrate
    from worker.results.report import report_html
    from worker.results.stages import stage_pictures

    by_uid = {each.uid: each for each in (*(others.studies if others else ()), study)}
    analysis = analyse(
        [_with_disputes(stack, study) for stack in choice.stacks],
        lambda stack: by_uid[stack.study_uid].fetch(stack),
        options,
        say,
        others.priors_for(study, choice.stacks[0]) if others else None,
    )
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
