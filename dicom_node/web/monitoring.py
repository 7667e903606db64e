"""For other programs that watch the node: liveness, readiness and Prometheus metrics."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from dicom_node.admin import health
from dicom_node.admin.status import Health, NodeStatus
from dicom_node.ledger import jobs
from dicom_node.ledger.database import LedgerError
from dicom_node.web.auth.access import Monitor, TheNode

router = APIRouter(include_in_schema=False)

TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"  # which every release of Prometheus reads


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """Answer for as long as the process runs."""
    return {"status": "ok"}


@router.get("/readyz")
def ready(node: TheNode) -> Response:
    """Say whether an image sent now would be taken. That needs no broker, worker or destination."""
    try:
        with node.ledger.read() as db:
            jobs.is_paused(db)  # any query shows that the ledger can be read
        status = "the disk is full" if node.reception.disk_is_full else "ok"
    except (OSError, LedgerError):
        status = "the data folder cannot be read"
    return JSONResponse({"status": status}, 200 if status == "ok" else 503)


@router.get("/metrics")
def metrics(node: TheNode, who: Monitor) -> Response:
    """Return the node's status as Prometheus metrics."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Collector(health.status(node)))
    return Response(generate_latest(registry), media_type=TEXT_FORMAT)


@dataclass(frozen=True, eq=False)
class _Collector:
    status: NodeStatus

    def collect(self) -> Iterator[Metric]:
        """Yield each metric."""
        found, times = self.status, self.status.turnaround
        workers = [worker for worker in found.workers if worker.connected]
        yield CounterMetricFamily(
            "pulmonode_studies_received", "Studies ever received.", found.studies_received
        )
        for name, text, value in (
            ("queue_paused", "1 while an administrator has paused the queue.", found.paused),
            ("workers", "Workers that are connected.", len(workers)),
            ("worker_slots", "Studies that they can analyse at once.", sum(each.slots for each in workers)),
            ("broker_up", "1 if the broker answers.", found.broker.up),
            ("disk_free_bytes", "Free space for the data folder.", found.disk.free_bytes),
            ("disk_size_bytes", "Size of its file system.", found.disk.total_bytes),
            ("disk_reserve_bytes", "Free space below which images are refused.", found.disk.reserve_bytes),
        ):
            yield GaugeMetricFamily(f"pulmonode_{name}", text, value)
        yield _gauges("build_info", "The release.", "version", {found.version: 1})
        yield _gauges(
            "health", "1 for the node's verdict on itself.", "health", {h: h is found.health for h in Health}
        )
        counts = {state.value: each.count for state, each in found.studies.items()}
        yield _gauges("studies", "Studies in each state.", "state", counts)
        ages = {state.value: each.oldest_seconds for state, each in found.studies.items()}
        yield _gauges("oldest_study_seconds", "Since the last image of the oldest study.", "state", ages)
        spread = {"median": times.median_seconds, "p95": times.p95_seconds}
        yield _gauges("turnaround_seconds", "From last image to PACS, over 24 hours.", "statistic", spread)
        up = {each.name: not each.state.is_outage for each in found.destinations}
        yield _gauges("destination_up", "0 while results cannot go to it.", "destination", up)
        waiting = {each.name: each.waiting_objects for each in found.destinations}
        yield _gauges("destination_waiting_objects", "Objects in its outbox.", "destination", waiting)
        yield _gauges("alarms", "Open alarms.", "kind", {k.value: n for k, n in found.alarm_counts.items()})


def _gauges(name: str, text: str, label: str, values: Mapping[str, float | None]) -> Metric:
    family = GaugeMetricFamily(f"pulmonode_{name}", text, labels=[label])
    for key, value in values.items():
        if value is not None:
            family.add_metric([str(key)], value)
    return family
