"""Counts of readers' verdicts. Triggers keep one row for each study whose current result is verified."""

from dataclasses import dataclass

from dicom_node.ledger.database import Transaction


@dataclass(frozen=True)
class Totals:
    """The sums over the signed studies of one month, one scanner and one model."""

    month: str  # YYYY-MM, in UTC
    scanner: str
    model: str
    studies: int
    shown: int
    rejected: int
    added: int


@dataclass(frozen=True)
class Frequency:
    """How many of a scanner's studies had just these counts, recently and in the time before."""

    scanner: str
    shown: int
    rejected: int
    added: int
    recent: int
    before: int


def totals(db: Transaction) -> list[Totals]:
    """Return the sums for each month, scanner and model that has any signed study."""
    sql = """SELECT month, scanner, model, count(*) AS studies, sum(shown) AS shown,
                    sum(rejected) AS rejected, sum(added) AS added
             FROM verdict_counts INDEXED BY verdicts_by_month GROUP BY month, scanner, model"""
    return db.records(Totals, sql)


def frequencies(db: Transaction, before_from: float, recent_from: float) -> list[Frequency]:
    """Count the studies that were signed from each of these two times, by their scanner and their counts."""
    sql = """SELECT scanner, shown, rejected, added, sum(signed_at >= ?2) AS recent,
                    sum(signed_at < ?2) AS before
             FROM verdict_counts INDEXED BY verdicts_by_count WHERE signed_at >= ?1
             GROUP BY scanner, shown, rejected, added"""
    return db.records(Frequency, sql, before_from, recent_from)
