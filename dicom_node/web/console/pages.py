"""A route for each page. Each gets its data from the API's function, and so leaves the same audit trail."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from dicom_node.admin import studies as study_lists
from dicom_node.admin.turnaround import Period
from dicom_node.web.api import studies, system
from dicom_node.web.auth.access import Administrator, Monitor, Right, TheNode, Viewer
from dicom_node.web.console.chart import chart
from dicom_node.web.console.render import render

router = APIRouter(include_in_schema=False)


@router.get("/")
def overview(request: Request, node: TheNode, who: Monitor, period: Period = Period.DAY) -> Response:
    """Show the node's health, its turnaround and its connections."""
    status = system.read_status(node, who, period)
    return render(request, "overview", who, status=status, chart=chart(status.turnaround))


@router.get("/home")
def home(who: Monitor) -> Response:
    """Lead to the page at which this person's work starts: a reader's is the worklist."""
    only_reads = Right.REVIEW in who.rights and Right.ADMINISTER not in who.rights
    return RedirectResponse("/worklist" if only_reads else "/", 303)


@router.get("/connections")
def connections(request: Request, node: TheNode, who: Monitor) -> Response:
    """Show our own addresses, the senders and the destinations."""
    return render(request, "connections", who, connections=system.read_connections(node, who))


@router.get("/queue")
def queue(request: Request, node: TheNode, who: Viewer) -> Response:
    """Show the studies for which something is owed."""
    return render(request, "queue", who, queue=studies.read_queue(request, node, who))


@router.get("/studies")
def study_list(
    request: Request, node: TheNode, who: Viewer, filters: Annotated[study_lists.Filters, Query()]
) -> Response:
    """Show the list of studies, with its search."""
    found = studies.list_studies(request, node, who, filters)
    return render(request, "studies", who, filters=filters, found=found)


@router.get("/studies/{study_id}")
def study(request: Request, node: TheNode, who: Viewer, study_id: study_lists.Id) -> Response:
    """Show one study, its result and what can be done with it."""
    return render(request, "study", who, study=studies.read_study(request, node, who, study_id))


@router.get("/refusals")
def refusals(request: Request, node: TheNode, who: Viewer) -> Response:
    """Show what was sent and not taken."""
    return render(request, "refusals", who, refusals=studies.list_refusals(request, node, who))


@router.get("/upload")
def upload(request: Request, who: Administrator) -> Response:
    """Show the page that takes files."""
    return render(request, "upload", who)
