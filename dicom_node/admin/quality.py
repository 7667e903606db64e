"""What readers made of the CAD's marks, by month, scanner and model, and where that has drifted."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal, get_args

from pydantic import BaseModel, Field

from dicom_node.admin import drift
from dicom_node.admin.record import Record
from dicom_node.ledger import verdicts
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.verdicts import Totals

DAY_SECONDS = 86400
UNKNOWN = "Unknown"

Measure = Literal["shown", "rejected", "added"]


class Filters(BaseModel):
    """Which signed studies are counted. The notices of drift take no heed of it."""

    months: int = Field(12, ge=0, le=1200, description="This month and those before it; 0 for all.")
    scanner: str = ""
    model: str = ""


class Counts(Record):
    """The sums over some signed studies."""

    name: str = Field(description="The month as YYYY-MM in UTC, the scanner or the model.")
    studies: int
    shown: int = Field(description="The CAD's marks of nodules and masses.")
    accepted: int
    rejected: int
    added: int = Field(description="Nodules that the CAD had not marked.")


class Drift(Record):
    """A count per study that differs between the recent period and the time before it."""

    scanner: str | None = Field(description="Null for all scanners together.")
    measure: Measure
    recent_mean: float
    before_mean: float
    recent_studies: int
    before_studies: int


class Quality(Record):
    """Readers' verdicts on the CAD's marks. It holds no patient data."""

    total: Counts
    by_month: list[Counts] = Field(description="Newest first.")
    by_scanner: list[Counts]
    by_model: list[Counts]
    scanners: list[str] = Field(description="All that can be chosen.")
    models: list[str]
    drifts: list[Drift]
    watched: list[str | None] = Field(description="Scanners with enough studies to show drift; null is all.")


def quality(db: Transaction, filters: Filters) -> Quality:
    """Sum the verdicts of the signed studies that pass the filters, and look for drift in all of them."""
    every = verdicts.totals(db)
    today = datetime.fromtimestamp(db.now, UTC)
    year, month = divmod(today.year * 12 + today.month - filters.months, 12)
    first_month = f"{year}-{month + 1:02}" if filters.months else ""
    chosen = [
        each
        for each in every
        if each.month >= first_month
        and filters.scanner in ("", each.scanner or UNKNOWN)
        and filters.model in ("", each.model or UNKNOWN)
    ]
    comparisons = _comparisons(db)
    return Quality(
        total=_sum("All", chosen),
        by_month=sorted(_grouped(chosen, "month"), key=lambda each: each.name, reverse=True),
        by_scanner=_grouped(chosen, "scanner"),
        by_model=_grouped(chosen, "model"),
        scanners=sorted({each.scanner or UNKNOWN for each in every}),
        models=sorted({each.model or UNKNOWN for each in every}),
        drifts=[
            _drift(scanner, measure, each)
            for (scanner, measure), each in comparisons.items()
            if each.has_drifted(len(comparisons))
        ],
        watched=list(dict.fromkeys(scanner for scanner, _ in comparisons)),
    )


def _grouped(totals: Iterable[Totals], field: str) -> list[Counts]:
    """Sum by one field, with the most studies first."""
    groups = defaultdict(list)
    for each in totals:
        groups[getattr(each, field) or UNKNOWN].append(each)
    return sorted((_sum(*each) for each in groups.items()), key=lambda each: (-each.studies, each.name))


def _sum(name: str, totals: Sequence[Totals]) -> Counts:
    sums = {field: sum(getattr(e, field) for e in totals) for field in ("studies", *get_args(Measure))}
    return Counts(name=name, accepted=sums["shown"] - sums["rejected"], **sums)


def _comparisons(db: Transaction) -> dict[tuple[str | None, Measure], drift.Comparison]:
    """Gather each measure of each scanner with enough studies and, if there are several, of all together."""
    recent_from = db.now - drift.RECENT_DAYS * DAY_SECONDS
    frequencies = verdicts.frequencies(db, recent_from - drift.BASELINE_DAYS * DAY_SECONDS, recent_from)
    together = [None] if len({each.scanner for each in frequencies}) > 1 else []
    found: dict[tuple[str | None, Measure], drift.Comparison] = defaultdict(
        lambda: drift.Comparison(Counter(), Counter())
    )
    for each in frequencies:
        for scanner in (*together, each.scanner or UNKNOWN):
            for measure in get_args(Measure):
                found[scanner, measure].recent[getattr(each, measure)] += each.recent
                found[scanner, measure].before[getattr(each, measure)] += each.before
    return {key: each for key, each in found.items() if each.has_enough_studies}


def _drift(scanner: str | None, measure: Measure, comparison: drift.Comparison) -> Drift:
    recent_mean, before_mean = comparison.means
    return Drift(
        scanner=scanner,
        measure=measure,
        recent_mean=recent_mean,
        before_mean=before_mean,
        recent_studies=comparison.recent.total(),
        before_studies=comparison.before.total(),
    )
