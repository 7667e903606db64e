"""Keeps every wait in the ledger its true length when the system clock is stepped."""

import logging

from dicom_node.ledger.database import Ledger, Transaction

log = logging.getLogger(__name__)

MAX_LAG_SECONDS = 2

_STUDY_UNDER_WAY = "review_at NOT NULL OR state IN ('queued', 'analysing', 'holding', 'delivering')"

# A table, its times, and the rows in which a wait counts from or towards them.
_RESTARTED = (  # after a start, none of these need lie in the future
    ("studies", ("review_at",), "review_at NOT NULL"),
    ("jobs", ("created_at", "offered_at"), "state IN ('queued', 'running')"),
    ("attempts", ("started_at", "expires_at"), "ended_at IS NULL"),
    ("deliveries", ("created_at", "next_at"), "state = 'pending'"),
    ("destinations", ("next_at", "down_since", "reached_at"), "1"),
    ("workers", ("seen_at",), "1"),
)
_ONLY_SHIFTED = (
    ("studies", ("first_image_at", "last_image_at"), _STUDY_UNDER_WAY),
    ("results", ("last_image_at",), "study_id IN (SELECT id FROM studies WHERE state = 'delivering')"),
    ("deleted_series", ("deleted_at", "arriving_until"), "1"),
    ("reviews", ("held_until",), "held_until NOT NULL"),
    ("readings", ("at",), "1"),
    ("sessions", ("expires_at",), "1"),
    ("invitations", ("expires_at",), "1"),
    ("failed_logins", ("at",), "1"),
)


def follow_system_clock(ledger: Ledger) -> None:
    """If the system clock has been stepped, step the ledger's clock and all that waits by as much."""
    if abs(seconds := ledger.clock.lag_seconds) <= MAX_LAG_SECONDS:
        return
    stepped = False
    try:
        with ledger.write() as db:
            for table, columns, rows in (*_RESTARTED, *_ONLY_SHIFTED):
                changes = ", ".join(f"{column} = {column} + ?1" for column in columns)
                db.run(f"UPDATE {table} SET {changes} WHERE {rows}", seconds)
            ledger.clock.step(seconds)  # before the next writer can read it
            stepped = True
    except Exception:
        if stepped:
            ledger.clock.step(-seconds)
        raise
    log.warning("the system clock was stepped by %+.0f s", seconds, extra={"event": "clock-stepped"})


def restart(db: Transaction) -> None:
    """Make everything that waits due now, in case the clock was set back while the node was down."""
    for table, columns, rows in _RESTARTED:
        changes = ", ".join(f"{column} = min({column}, ?1)" for column in columns)
        db.run(f"UPDATE {table} SET {changes} WHERE {rows}", db.now)
