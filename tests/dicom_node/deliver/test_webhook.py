import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dicom_node.ledger.alarms import Alarm, clear_alarm, raise_alarm
from tests.cheap import series
from tests.peers import Service, wait_until
from tests.web import Web

TOKEN = "token-of-the-webhook"


class Listener(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 204 and self.headers["Authorization"] == f"Bearer {TOKEN}":
            self.server.messages.append(message)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with HTTPServer(("127.0.0.1", 0), Listener) as server:
        server.status, server.messages = 204, []
        server.settings = {"url": f"http://127.0.0.1:{server.server_port}/its-secret", "token": TOKEN}
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def told(rig, hook):
    while rig.node.webhook.step():
        pass
    messages, hook.messages = hook.messages, []
    assert "PRIVATE" not in json.dumps(messages).upper()
    return [(each["event"], each["alarm"]["kind"]) for each in messages]


def test_each_kind_of_trouble_is_told_once_and_so_is_its_end(make_rig, hook, monkeypatch):
    rig = make_rig(webhook=hook.settings, jobs={"attempts": 1})
    monkeypatch.setattr(rig.node.task_publisher, "publish", lambda wanted: None)
    rig.working = False
    rig.send(series())
    rig.wait(50)
    rig.node.dispatcher.step()
    assert told(rig, hook) == [("raised", "queue-stalled")]
    rig.wait(1)
    rig.node.leases.fail(rig.claim().lease, "cannot read Privatename")
    rig.pacs.up = False
    rig.wait(100)
    assert told(rig, hook) == [
        ("cleared", "queue-stalled"),
        ("raised", "study-failed"),
        ("raised", "destination-down"),
    ]
    rig.send(series(rig.study["uid"], to_mm=0, PatientID="PRIVATE-ID-2"))
    rig.wait(2)
    assert told(rig, hook) == [("raised", "patient-conflict")]
    monkeypatch.setattr(rig.node.spool, "free_bytes", lambda: 2 << 20)
    rig.wait(1)
    assert told(rig, hook) == [("raised", "disk-filling")]
    rig.restart()
    assert told(rig, hook) == []


def test_a_webhook_that_is_down_shows_and_loses_nothing(make_rig, hook, caplog):
    rig = make_rig(webhook=hook.settings)
    web, hook.status = Web(rig), 500
    with rig.node.ledger.write() as db:
        raise_alarm(db, Alarm.DISK_FULL, "Long ago.")
        clear_alarm(db, Alarm.DISK_FULL)
    rig.clock.now += 86400
    with rig.node.ledger.write() as db:
        raise_alarm(db, Alarm.BROKER_DOWN, "Just now.")
    assert told(rig, hook) == []
    cause = "The webhook: it answers with an error of its own (HTTP 500); see its log."
    assert web.post("/api/webhook/test").json() == {"ok": False, "detail": cause}
    page = web.admin.get("/").text
    assert "The last message to the webhook failed." in page and cause in page
    assert "its-secret" not in page + caplog.text

    hook.status = 204
    assert told(rig, hook) == []  # it backs off
    rig.clock.now += 30
    with rig.node.ledger.write() as db:
        clear_alarm(db, Alarm.BROKER_DOWN)
    assert told(rig, hook) == [("raised", "broker-down"), ("cleared", "broker-down")]
    assert web.get("/api/status")["webhook"]["error"] == ""


def test_the_running_service_calls_it(tmp_path, hook):
    with Service(
        tmp_path, webhook=hook.settings, worker={"processes": 0}, storage={"min_free_mb": 10**12}
    ) as node:
        message = wait_until(lambda: hook.messages)[0]
    assert message["text"].startswith("PULMONODE: The disk is filling.")
    assert message["link"] == f"{node.url}/"
