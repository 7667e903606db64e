"""A click's way to a worker and back, over a real socket."""

import io
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from dicom_node.review import lane
from dicom_node.web.server import WebServer
from tests.peers import wait_until
from tests.rig import WORKER
from tests.worker.results.spheres import THREE
from worker.protocol.multipart import Splitter
from worker.protocol.review import ClickTask

NODULE = {"outcome": "nodule", "message": "Measured.", "nodule": "opaque"}


@pytest.fixture
def worker(site):
    site.ana.open()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server, token = WebServer(site.web.app, listener), site.rig.node.data_directory.worker_token()
        url, headers = f"http://127.0.0.1:{listener.getsockname()[1]}", {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client:
            yield client
        site.rig.node.desk.lane.close()
        server.stop()


def click(reader):
    body = {"result_id": reader.seen["result_id"], "point_mm": list(THREE[0][0])}
    return reader.http.post(f"{reader.url}/measure", json=body)


def poll(worker, **options):
    return worker.post("/work/clicks", json=WORKER.model_dump(), **options)


def hang_up(worker):
    with pytest.raises(httpx.ReadTimeout):
        poll(worker, timeout=httpx.Timeout(30, read=0.2))


def test_a_click_passes_a_worker_that_has_hung_up_and_reaches_another_with_its_pixels(site, worker):
    assert "No worker is connected" in click(site.ana).json()["detail"]
    hang_up(worker)
    wait_until(lambda: site.rig.node.desk.lane._heard_at > 0)
    with ThreadPoolExecutor() as threads:
        measured = threads.submit(click, site.ana)
        offered = poll(worker)
        first, pixels = Splitter(offered.headers["Content-Type"], io.BytesIO).feed(offered.content)
        task = ClickTask.model_validate_json(first.getvalue())
        ticket = {"X-Click-Ticket": task.ticket}
        answers = [worker.post("/work/clicks/answer", json=NODULE, headers=ticket) for _ in range(2)]
    assert [each.status_code for each in answers] == [204, 410]
    assert measured.result().json() == {"outcome": "nodule", "message": "Measured.", "mark": None, "id": "r1"}
    assert site.rig.rows("SELECT id, data FROM measured_nodules") == [{"id": "r1", "data": "opaque"}]

    (region,) = task.regions
    box = tuple(slice(start, start + size) for start, size in zip(region.corner, region.shape, strict=True))
    whole = np.array([each.pixel_array for each in site.images], "<i2") - 1024
    assert pixels.getvalue() == whole[box].tobytes()


def test_a_click_that_no_worker_takes_is_withdrawn_and_the_reader_is_told(site, worker, monkeypatch):
    hang_up(worker)
    wait_until(lambda: site.rig.node.desk.lane._heard_at > 0)
    monkeypatch.setattr(lane, "ANSWER_SECONDS", 0.01)
    refused = click(site.ana)
    assert (refused.status_code, "in time" in refused.json()["detail"]) == (503, True)
    assert site.rig.node.desk.lane.take() is None
