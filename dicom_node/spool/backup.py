"""`pulmonode backup`: a copy of the data folder that can be served as it is, made while the node runs."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dicom_node.config.data_directory import DataDirectory
from dicom_node.config.errors import UserError
from dicom_node.ledger import snapshot

MAX_SNAPSHOTS = 10
MAX_FILES_NAMED = 20


def backup(home: DataDirectory, target: Path) -> int:
    """Copy a data folder, and return the number of files. `target` appears only once the copy is whole."""
    try:
        if not home.ledger.exists():
            raise UserError(f"No node has run in {home.root}.")
        if target.exists():
            raise UserError(f"{target} exists. Name a new folder.")
        os.umask(0o077)
        with _draft(target.with_name(f"{target.name}.partial")) as draft:
            count = _copy(home, draft)
            os.sync()
            draft.root.rename(target)
    except OSError as error:
        raise UserError(
            f"The backup failed. Cannot use {error.filename or target}: {error.strerror}."
        ) from None
    return count


@contextmanager
def _draft(folder: Path) -> Iterator[DataDirectory]:
    """Claim the folder for an unfinished copy, clearing what an interrupted backup has left in it."""
    draft = DataDirectory(folder)
    folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another backup is writing {folder}.") from None
        left = list(folder.iterdir())
        if not all(each == draft.spool or each.name.startswith(draft.ledger.name) for each in left):
            raise UserError(f"{folder} is in the way, and is not an unfinished backup. Name another folder.")
        try:
            folder.chmod(0o700)
            for each in left:
                shutil.rmtree(each) if each == draft.spool else each.unlink()
            yield draft
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    finally:
        os.close(lock)


def _copy(home: DataDirectory, copy: DataDirectory) -> int:
    """Copy the ledger and then the files that it names, and return their number.

    A file is on the disk before the ledger names it, and never changes afterwards. The node may remove one
    meanwhile: a later snapshot no longer names that one, but does name a lost one.
    """
    copied: set[str] = set()
    missing: set[str] = set()
    for _ in range(MAX_SNAPSHOTS):
        snapshot.copy_ledger(home.ledger, copy.ledger)
        studies = snapshot.spool_files(copy.ledger)
        for name in studies.keys() - copied:
            (copy.spool / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.copy2(home.spool / name, copy.spool / name)
                copied.add(name)
        missed_before, missing = missing, studies.keys() - copied
        if not missing:
            for name in copied - studies.keys():
                (copy.spool / name).unlink()
            return len(studies)
        if lost := missing & missed_before:
            raise UserError(_describe_loss(home, {name: studies[name] for name in lost}))
    raise UserError("The backup failed: the node removes files faster than they are copied. Try again later.")


def _describe_loss(home: DataDirectory, studies: dict[str, int]) -> str:
    numbers = ", ".join(map(str, sorted(set(studies.values()))))
    lines = [f"  {home.spool / name} (study {studies[name]})" for name in sorted(studies)[:MAX_FILES_NAMED]]
    if len(studies) > MAX_FILES_NAMED:
        lines.append(f"  and {len(studies) - MAX_FILES_NAMED:,} more")
    return "\n".join(
        [
            "No backup was made, because files that the ledger names are missing:",
            *lines,
            f"Put them back, send the images again, or delete these studies on the console: {numbers}.",
        ]
    )
