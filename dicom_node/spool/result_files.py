"""Putting result objects in the spool."""

import io
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass

from pydicom import Dataset, dcmread

from dicom_node.spool.files import Incoming, Spool


@dataclass(frozen=True)
class StoredObject:
    """A result object whose file is safely on the disk."""

    header: Dataset
    file: str


def store(spool: Spool, study_uid: str, parts: Iterable[Incoming]) -> list[StoredObject]:
    """Make a worker's result objects durable. Raises ValueError if one belongs to another study."""
    stored: list[StoredObject] = []
    try:
        for part in parts:
            if part.error:
                raise part.error
            part.file.seek(0)
            header = dcmread(part.file, stop_before_pixels=True)
            if part.too_large or header.StudyInstanceUID != study_uid:
                raise ValueError("a result object is too large, or belongs to another study")
            stored.append(StoredObject(header, spool.keep(part)))
        spool.sync([each.file for each in stored])
    except Exception:
        discard(spool, stored)
        raise
    return stored


def store_datasets(spool: Spool, study_uid: str, datasets: Iterable[Dataset]) -> list[StoredObject]:
    """Make objects durable that the node has built itself."""
    with ExitStack() as stack:
        parts = []
        for dataset in datasets:
            file = io.BytesIO()
            dataset.save_as(file, enforce_file_format=True)
            parts.append(stack.enter_context(closing(spool.incoming(file.getvalue()))))
        return store(spool, study_uid, parts)


def discard(spool: Spool, objects: Iterable[StoredObject]) -> None:
    """Remove the files of objects that will not be entered in the ledger after all."""
    spool.remove(each.file for each in objects)
