import pytest

from dicom_node.ledger.alarms import Alarm, clear_alarm, raise_alarm
from tests.hook import Hook
from tests.peers import Service, wait_until
from tests.web import Web


@pytest.fixture
def hook():
    with Hook() as hook:
        yield hook


def told(rig, hook):
    return [(each["event"], each["alarm"]["kind"]) for each in hook.news_from(rig)]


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


def test_a_failed_test_is_repeated_until_the_webhook_is_back(make_rig, hook):
    rig = make_rig(webhook=hook.settings)
    rig.wait(1)
    hook.status = 401
    assert "refuses our credentials" in Web(rig).post("/api/webhook/test").json()["detail"]
    assert (hook.news_from(rig), rig.health[0]) == ([], "attention")
    hook.status = 204
    rig.wait(2)
    assert ([each["event"] for each in hook.news_from(rig)], rig.health) == (["test"], ("healthy",))
    assert hook.news_from(rig) == []


def test_the_running_service_calls_it(tmp_path, hook):
    with Service(
        tmp_path, webhook=hook.settings, worker={"processes": 0}, storage={"min_free_mb": 10**12}
    ) as node:
        message = wait_until(lambda: hook.messages)[0]
    assert message["text"].startswith("PULMONODE: The disk is filling.")
    assert message["link"] == f"{node.url}/"
