"""`pulmonode backup`: a copy of the data folder that can be served as it is, made while the node runs."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from dicom_node.config.data_directory import DataDirectory
from dicom_node.config.errors import UserError
from dicom_node.ledger import snapshot


def backup(home: DataDirectory, target: Path) -> int:
    """Copy a data folder, and return the number of files. `target` appears only once the copy is whole."""
    draft = DataDirectory(target.with_name(f"{target.name}.partial"))
    try:
        if not home.ledger.exists():
            raise UserError(f"No node has run in {home.root}.")
        if target.exists():
            raise UserError(f"{target} exists. Name a new folder.")
        os.umask(0o077)
        draft.root.mkdir(parents=True)
    except OSError as error:
        raise UserError(f"Cannot use {error.filename}: {error.strerror}.") from None
    try:
        count = _copy(home, draft)
        os.sync()
        draft.root.rename(target)
    except OSError as error:
        raise UserError(f"The backup failed: {error}") from None
    finally:
        shutil.rmtree(draft.root, ignore_errors=True)
    return count


def _copy(home: DataDirectory, copy: DataDirectory) -> int:
    """The ledger first: a file is on the disk before the ledger names it, and never changes afterwards."""
    count = 0
    snapshot.copy_ledger(home.ledger, copy.ledger)
    for name in snapshot.spool_files(copy.ledger):
        (copy.spool / name).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # retention has removed it since, so nothing was owed of it
            shutil.copy2(home.spool / name, copy.spool / name)
            count += 1
    return count
