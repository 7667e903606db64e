"""The quality page."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from dicom_node.admin import drift
from dicom_node.admin.quality import Filters
from dicom_node.web.api.quality import read_quality
from dicom_node.web.auth.access import Monitor, TheNode
from dicom_node.web.console.render import render

router = APIRouter(include_in_schema=False)


@router.get("/quality")
def quality(request: Request, node: TheNode, who: Monitor, filters: Annotated[Filters, Query()]) -> Response:
    """Show what readers made of the CAD's marks, and where that has drifted."""
    found = read_quality(node, who, filters)
    return render(request, "quality", who, quality=found, filters=filters, rule=drift)
