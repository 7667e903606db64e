"""Readers' verdicts on the CAD's marks."""

from typing import Annotated

from fastapi import APIRouter, Query

from dicom_node.admin.quality import Filters, Quality, quality
from dicom_node.web.auth.access import Monitor, TheNode

router = APIRouter(tags=["node"])


@router.get("/quality")
def read_quality(node: TheNode, who: Monitor, filters: Annotated[Filters, Query()]) -> Quality:
    """Return the marks shown, accepted and rejected and the nodules added, with any drift in their rates."""
    with node.ledger.read() as db:
        return quality(db, filters)
