"""The limit on failed logins. It lives in the ledger, so a restart does not lift it."""

from dicom_node.admin.accounts import digest
from dicom_node.ledger.database import Transaction

WINDOW_SECONDS = 15 * 60

# The tight limit needs both to match, so that a stranger's five guesses do not shut the owner out.
_LIMITS = {"name_hash = ?1 AND address = ?2": 5, "address = ?2": 30, "name_hash = ?1": 50}


def wait_seconds(db: Transaction, name: str, address: str) -> float:
    """How long until this name may be tried from this address; 0 if it may now."""
    waits = [0.0]
    for matches, limit in _LIMITS.items():
        sql = f"SELECT at FROM failed_logins WHERE {matches} ORDER BY at DESC LIMIT 1 OFFSET ?3"
        if at := db.value(sql, _hashed(name), address, limit - 1):
            waits.append(at + WINDOW_SECONDS - db.now)
    return max(waits)


def count_failure(db: Transaction, name: str, address: str) -> None:
    db.run("DELETE FROM failed_logins WHERE at < ?", db.now - WINDOW_SECONDS)
    db.insert("failed_logins", name_hash=_hashed(name), address=address, at=db.now)


def forgive(db: Transaction, name: str, address: str) -> None:
    db.run("DELETE FROM failed_logins WHERE name_hash = ? AND address = ?", _hashed(name), address)


def _hashed(name: str) -> str:
    """People type their password into the name's field."""
    return digest(name.lower())
