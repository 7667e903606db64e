"""The whole analysis of one study, from its candidate series to its findings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from pydicom import Dataset

from worker.cad.anatomy.lobes import find_lobes
from worker.cad.anatomy.lungs import Lungs
from worker.cad.anatomy.survey import survey_chest
from worker.cad.detection.detect import Mark, detect
from worker.cad.detection.diffuse import fold_diffuse, with_diffuse
from worker.cad.detection.operating_point import is_reported
from worker.cad.measurement.describe import describe_nodules
from worker.cad.methods import METHODS
from worker.cad.networks import COMMON, SHIPPED, Models
from worker.cad.registration.match import AnalysedScan, pixel_checksum
from worker.guidelines import advise, choose_guideline
from worker.intake.coverage import NoUsableSeries, load_covering_series, unsearched_regions
from worker.intake.header import text_of
from worker.intake.order import order_texts
from worker.intake.scan import Scan
from worker.intake.stack import Stack
from worker.priors.comparison import compare_with_prior
from worker.priors.selection import PriorCandidates
from worker.protocol.findings import AnalysisStatus
from worker.protocol.options import Options
from worker.results.findings import Findings, Scanner
from worker.review.record import Record

_SCANNER_KEYWORDS = ("Manufacturer", "ManufacturerModelName", "StationName")


@dataclass(frozen=True, eq=False)
class Analysis:
    """The findings of one study, with what is needed to build its result objects.

    `marks` include those too weak to report. `source` is an image's header, if any could be read.
    `examined` is what the scan showed before it was compared.
    """

    findings: Findings
    source: Dataset | None
    scan: Scan | None = None
    lungs: Lungs | None = None
    marks: Sequence[Mark] = ()
    examined: AnalysedScan | None = None

    @property
    def covers_lungs(self) -> bool:
        """Whether the analysed series holds both lungs whole."""
        return self.lungs is not None and not self.lungs.cut_off


def analyse(
    stacks: Sequence[Stack],
    fetch: Callable[[Stack], Iterable[Dataset]],
    options: Options,
    report: Callable[[str], object] = lambda stage: None,
    priors: PriorCandidates | None = None,
) -> Analysis:
    """Analyse the best of one or more `stacks`, compare it with its priors, and apply the guideline.

    Bad images give "not analysed"; other errors are raised.
    """
    found = load_covering_series(stacks, fetch, report)
    if isinstance(found, NoUsableSeries):
        return Analysis(Findings.not_analysed(stacks[0].study_uid, *found.reasons), found.source)
    scan, lungs, notes = found
    stack, source, method = scan.stack, scan.sources[0].dataset, METHODS[options.method]

    report("Looking for nodules")
    now = examine(scan, lungs, options)
    nodules, comparison = now.nodules, None
    if priors:
        report("Comparing with the prior")
        alike = partial(_recall_or_examine, options=options, records=priors.records)
        nodules, comparison = compare_with_prior(scan, now, priors, fetch, alike, models_for(options), method)

    reasons = stack.reasons + unsearched_regions(lungs, now.airless, now.small_lung)
    guideline, why = choose_guideline(options, order_texts(source), nodules)
    advice = advise(
        guideline,
        nodules,
        opacities=now.opacities,
        reason=why,
        partial=bool(reasons),
        age_years=stack.patient_age_years,
        sex=stack.patient_sex,
        thickness_mm=stack.thickness_mm,
    )
    status = AnalysisStatus.PARTLY_ANALYSED if reasons else AnalysisStatus.ANALYSED
    notes = method.caution + stack.notes + notes
    findings = Findings(
        status,
        stack.study_uid,
        stack.series_uid,
        reasons=reasons,
        notes=notes,
        nodules=nodules,
        opacities=now.opacities,
        advice=advice,
        method=options.method,
        comparison=comparison,
        model_digest=models_for(options).digest,
        scanner=Scanner(*(text_of(source, keyword) for keyword in _SCANNER_KEYWORDS)),
    )
    return Analysis(findings, source, scan, lungs, now.marks, now)


def examine(scan: Scan, lungs: Lungs, options: Options) -> AnalysedScan:
    """Find and measure the nodules, masses and opacities of one scan, current or prior."""
    models, method = models_for(options), METHODS[options.method]
    imaged = lungs.without_slices(scan.volume, scan.blank)
    survey, lobes = survey_chest(imaged, models), find_lobes(scan.volume, imaged, models["lobes"])
    marks = detect(scan.volume, lungs, survey.masses, models, method.mark)
    marks = [mark for mark in marks if _is_imaged(mark, scan)]
    reported, diffuse = fold_diffuse([mark for mark in marks if is_reported(mark, options)], lungs)
    nodules = describe_nodules(scan.volume, lungs, reported, models, method, lobes)
    opacities = survey.opacities((nodule.outline.on(scan.volume) for nodule in nodules), lobes)
    return AnalysedScan(
        scan.volume,
        ~scan.blank,
        scan.stack.thickness_mm,
        lungs,
        survey.airless,
        marks,
        nodules,
        with_diffuse(opacities, diffuse),
        None if survey.airless else lobes.lost_lobe_side,
        lobes,
    )


def models_for(options: Options) -> Models:
    """Give the site's own models if it has any, or else the shipped ones."""
    return Models(options.models or SHIPPED, options.threads)


def warm_up(options: Options) -> None:
    """Open every model, so that a damaged one is found before the first study. Call it after any fork."""
    METHODS[options.method].warm_up(models_for(options))
    for name in COMMON:
        models_for(options)[name]


def _recall_or_examine(
    scan: Scan, lungs: Lungs, options: Options, records: Mapping[str, str]
) -> AnalysedScan:
    """Take a prior's findings from its record, if examining it again would only repeat them."""
    with suppress(KeyError, ValueError):  # it has none, or one that cannot be read
        record = Record.from_json(records[scan.stack.study_uid])
        if record.would_repeat(scan.stack, pixel_checksum(lungs), options, models_for(options).digest):
            return AnalysedScan.restored(
                record.examination, scan.volume, ~scan.blank, scan.stack.thickness_mm, lungs
            )
    return examine(scan, lungs, options)


def _is_imaged(mark: Mark, scan: Scan) -> bool:
    """Tell whether a mark lies on a real image, and not on a slice that only fills a gap."""
    index = round(scan.volume.to_index(mark.center_mm)[0])
    return not scan.blank[min(max(index, 0), len(scan.blank) - 1)]
