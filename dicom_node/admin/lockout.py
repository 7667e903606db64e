"""The limit on failed logins. It lives in the ledger, so a restart does not lift it."""

from dicom_node.admin import names
from dicom_node.admin.accounts import digest
from dicom_node.ledger import accounts
from dicom_node.ledger.database import Transaction

WINDOW_SECONDS = 15 * 60

# The tight limit needs both to match, so that a stranger's five guesses do not shut the owner out.
MAX_FAILURES_BY_NAME_AND_ADDRESS = 5
MAX_FAILURES_BY_ADDRESS = 30
MAX_FAILURES_BY_NAME = 50


def wait_seconds(db: Transaction, name: str, address: str) -> float:
    """Return how long it is until this name may be tried from this address; 0 if it may now."""
    oldest_that_count = (
        accounts.nth_latest_failed_login(db, MAX_FAILURES_BY_NAME_AND_ADDRESS, _hashed(name), address),
        accounts.nth_latest_failed_login(db, MAX_FAILURES_BY_ADDRESS, None, address),
        accounts.nth_latest_failed_login(db, MAX_FAILURES_BY_NAME, _hashed(name), None),
    )
    return max([0.0, *(at + WINDOW_SECONDS - db.now for at in oldest_that_count if at)])


def count_failure(db: Transaction, name: str, address: str) -> None:
    """Count a wrong name or password against the limits."""
    accounts.add_failed_login(db, _hashed(name), address, forget_before=db.now - WINDOW_SECONDS)


def reset(db: Transaction, name: str, address: str) -> None:
    """Forget the failures of a name from an address, after it has logged in from there."""
    accounts.delete_failed_logins(db, _hashed(name), address)


def _hashed(name: str) -> str:
    """Hash a name, since people type their password into that field."""
    return digest(names.folded(name))
