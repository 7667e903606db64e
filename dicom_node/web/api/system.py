"""The node as a whole: its status, its queue's switch, its alarms, and tests of its connections."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request

from dicom_node.admin import connections, destination_status, health
from dicom_node.admin.status import NodeStatus
from dicom_node.admin.studies import Id
from dicom_node.admin.turnaround import Period
from dicom_node.admin.words import sentence
from dicom_node.dicom.remote import Unreachable
from dicom_node.ledger import alarms, jobs, studies
from dicom_node.web import audit
from dicom_node.web.api.body import Trial
from dicom_node.web.auth.access import Administrator, Monitor, TheNode

router = APIRouter(tags=["node"])


@router.get("/status")
def read_status(node: TheNode, who: Monitor, period: Period = Period.DAY) -> NodeStatus:
    """Return the node's health and status. It holds no patient data."""
    return health.status(node, period)


@router.get("/connections")
def read_connections(node: TheNode, who: Monitor) -> connections.Connections:
    """Return our own addresses, and the state of each sender and destination. It holds no patient data."""
    return connections.connections(node)


@router.post("/queue/pause", status_code=204)
def pause(request: Request, who: Administrator) -> None:
    """Start no new analysis. Receiving and delivery go on, and so does the deadline for a notice."""
    with audit.acting(request, who, "pause") as db:
        jobs.pause(db)


@router.post("/queue/resume", status_code=204)
def resume(request: Request, who: Administrator) -> None:
    """Let analyses start again."""
    with audit.acting(request, who, "resume") as db:
        jobs.resume(db)


@router.post("/alarms/{alarm_id}/dismiss", status_code=204)
def dismiss_alarm(request: Request, node: TheNode, who: Administrator, alarm_id: Id) -> None:
    """End an alarm about something that has happened. One about a lasting condition stays until that ends."""
    with node.ledger.write() as db:
        if not (alarm := alarms.find(db, alarm_id)):
            raise HTTPException(404, f"There is no number {alarm_id} among the alarms.")
        if alarm.cleared_at is None and alarm.dismissible:
            alarms.clear_alarm(db, alarm.kind, alarm.subject, alarms.Ending.DISMISSED)
            study_uid = studies.get(db, alarm.study_id).uid if alarm.study_id else None
            audit.record(db, request, who.name, "dismiss-alarm", study_uid, alarm.kind)


@router.post("/destinations/{name}/echo")
def echo(request: Request, node: TheNode, who: Administrator, name: str) -> Trial:
    """Test a destination as `pulmonode check` does. If it answers, what waits for it leaves at once."""
    if name not in node.outboxes:
        raise HTTPException(404, "There is no such destination in the configuration.")
    with audit.acting(request, who, "echo", detail=name):
        pass
    try:
        return Trial(ok=True, detail=f"{destination_status.echo(node, name)}.")
    except Unreachable as error:
        return Trial(ok=False, detail=sentence(str(error)))


@router.post("/webhook/test")
def try_webhook(request: Request, node: TheNode, who: Administrator) -> Trial:
    """Send the webhook a test message."""
    if not node.webhook:
        raise HTTPException(404, "No webhook is configured.")
    with audit.acting(request, who, "test-webhook"):
        pass
    try:
        node.webhook.test()
    except Unreachable as error:
        return Trial(ok=False, detail=sentence(str(error)))
    return Trial(ok=True, detail="The webhook took the message.")


@router.get("/openapi.json", include_in_schema=False)
def describe(request: Request, who: Monitor) -> dict[str, Any]:
    """Return the OpenAPI schema."""
    bearer = {"bearer": {"type": "http", "scheme": "bearer"}}
    schema = request.app.openapi()
    components = schema["components"] | {"securitySchemes": bearer}
    return schema | {"components": components, "security": [{"bearer": []}]}
