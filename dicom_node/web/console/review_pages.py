"""The reader's pages: the worklist, the review of one study, and the link by which a PACS opens it."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from dicom_node.admin.studies import Id
from dicom_node.web.api import review
from dicom_node.web.api.review_shapes import Lookup, WorklistFilters
from dicom_node.web.auth.access import Right, TheNode, Viewer
from dicom_node.web.console.render import render
from worker.protocol.options import Guideline

router = APIRouter(include_in_schema=False)

_STATIC = Path(__file__).with_name("static")

# Named in the page, so that the browser asks for all at once and does not find them import by import.
_MODULES = sorted(
    path.relative_to(_STATIC).as_posix()
    for folder in ("review", "cornerstone3d")
    for path in (_STATIC / folder).rglob("*.js")
)


@router.get("/worklist")
def worklist(
    request: Request, node: TheNode, who: Viewer, filters: Annotated[WorklistFilters, Query()]
) -> Response:
    """Show the studies that wait for a reader, the most urgent first."""
    found = review.list_worklist(request, node, who, filters)
    return render(request, "worklist", who, filters=filters, found=found)


@router.get("/review")
def link(request: Request, node: TheNode, who: Viewer, query: Annotated[Lookup, Query()]) -> Response:
    """Open the study with an accession number or a UID. Among several, the reader chooses."""
    studies = review.look_up(request, node, who, query).studies
    if len(studies) == 1:
        return RedirectResponse(f"/review/{studies[0].id}?linked", 303)
    return render(request, "review_choice", who, 200 if studies else 404, query=query, studies=studies)


@router.get("/review/next")
def next_study(request: Request, node: TheNode, who: Viewer) -> Response:
    """Open the most urgent study that no reader has open, or else the worklist."""
    waiting = review.list_worklist(request, node, who, WorklistFilters.model_validate({})).studies
    free = (f"/review/{study.id}" for study in waiting if not study.held_by)
    return RedirectResponse(next(free, "/worklist"), 303)


@router.get("/review/{study_id}")
def review_page(request: Request, node: TheNode, who: Viewer, study_id: Id) -> Response:
    """Show a study's images and marks. The page carries the review, so that it can ask for images at once."""
    return render(
        request,
        "review",
        who,
        sheet=review.read_review(request, node, who, study_id),
        may_review=Right.REVIEW in who.rights,
        guidelines=list(Guideline),
        modules=_MODULES,
    )
