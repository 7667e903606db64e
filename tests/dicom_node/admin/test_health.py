"""The verdict on the node, as the API, the metrics and the readiness check give it."""

import re
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from dicom_node.admin import words
from dicom_node.deliver.alarm_messages import TITLE_AND_ADVICE
from dicom_node.dicom.remote import Receipt
from dicom_node.ledger.alarms import Alarm
from dicom_node.ledger.states import StudyState
from tests import crowd
from tests.cheap import series
from tests.needs import program
from tests.peers import ROOT
from tests.rig import WORKER
from tests.web import Web


@pytest.fixture
def web(rig):
    rig.node.dispatcher.broker_error = None
    rig.node.leases.announce(WORKER)
    rig.node.outboxes["pacs"].step()
    return Web(rig)


def verdict(web):
    status = web.get("/api/status")
    return status["health"], *status["problems"]


def metrics(web):
    families = text_string_to_metric_families(web.admin.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}


def test_each_missing_part_is_named(web, rig):
    assert verdict(web) == ("healthy",)
    web.post("/api/queue/pause")
    assert verdict(web) == ("attention", "The queue is paused.")
    web.post("/api/queue/resume")
    rig.node.dispatcher.broker_error = "refused"
    assert verdict(web) == ("failing", "The broker does not answer.")
    rig.node.dispatcher.broker_error = None
    rig.node.leases.announce(WORKER.model_copy(update={"version": "0.0.1"}))
    assert verdict(web) == ("failing", "No worker is connected.")
    rig.node.leases.announce(WORKER)
    rig.clock.now += 40
    assert verdict(web) == ("failing", "No worker is connected.")


def test_a_dead_destination_shows_until_it_stores_and_an_echo_cuts_its_wait_short(web, rig):
    rig.pacs.up = False
    rig.send(series())
    rig.wait(100)
    rig.node.leases.announce(WORKER)
    assert verdict(web) == ("failing", "Results cannot go to pacs.", "1 alarm is open.")
    expected = {"studies delivering": 1, "oldest_study_seconds delivering": 100, "destination_up pacs": 0}
    expected |= {"alarms destination-down": 1, "destination_waiting_objects pacs": 1, "health failing": 1}
    assert {name: metrics(web)[f"pulmonode_{name}"] for name in expected} == expected
    assert web.post("/api/destinations/pacs/echo").json() == {"ok": False, "detail": "It is switched off."}
    assert web.stranger().get("/readyz").status_code == 200

    rig.pacs.up = True
    assert web.post("/api/destinations/pacs/echo").json()["ok"]
    assert verdict(web)[0] == "failing"
    assert rig.node.outboxes["pacs"].step()
    assert verdict(web) == ("healthy",)


def test_an_echo_clears_a_destination_for_which_nothing_waits_any_more(web, rig):
    rig.pacs.up = False
    rig.send(series())
    rig.wait(10)
    web.post("/api/studies/1/cancel")
    rig.pacs.up = True
    web.post("/api/destinations/pacs/echo")
    assert verdict(web) == ("healthy",)


def test_an_idle_destination_is_probed_and_healthy_needs_its_answer(rig):
    assert rig.health == ("attention", "pacs has not answered yet.")
    rig.wait(1)
    assert rig.health == ("healthy",)
    rig.pacs.up = False
    rig.wait(65)
    assert rig.health == ("failing", "Results cannot go to pacs.")
    rig.wait(100)
    assert "switched off" in rig.alarms["destination-down"]
    rig.pacs.up = True
    rig.wait(32)
    assert rig.health == ("healthy",)
    rig.clock.now += 400
    assert rig.health == ("attention", "pacs has not been heard from lately.")
    rig.restart()
    assert rig.health == ("attention", "pacs has not answered yet.")


def test_a_failed_echo_shows_at_once_and_holds_no_result_back(web, rig):
    rig.pacs.up = False
    assert not web.post("/api/destinations/pacs/echo").json()["ok"]
    assert verdict(web) == ("failing", "Results cannot go to pacs.")
    assert rig.rows("SELECT next_at FROM destinations") == [{"next_at": 0}]


def test_a_scheduler_that_has_stopped_is_not_healthy(rig):
    rig.node.readiness.step = lambda: False
    rig.send(series(to_mm=0))
    rig.wait(125)
    assert rig.health == ("failing", "The node has stopped looking at the studies that have arrived.")


def test_an_alarm_about_what_is_still_owed_outlasts_its_dismissal(web, rig):
    rig.pacs.answer = lambda dataset: Receipt.for_status(0xA778)
    rig.send(series())
    rig.wait(10)
    (alarm,) = web.get("/api/status")["alarms"]
    assert (alarm["kind"], alarm["dismissible"]) == ("result-refused", False)
    assert "Dismiss" not in web.admin.get("/").text
    web.post(f"/api/alarms/{alarm['id']}/dismiss")
    assert web.get("/api/status")["alarms"] == [alarm]


def test_workers_with_different_weights_raise_an_alarm_until_one_has_gone(web, rig):
    ours, other = (WORKER.model_copy(update={"name": name, "model_digest": name * 16}) for name in "ab")
    rig.node.leases.announce(ours)
    assert verdict(web) == ("healthy",)
    rig.node.leases.announce(other)
    assert f"a has {'a' * 16}, b has {'b' * 16}" in rig.alarms["models-differ"]
    assert verdict(web)[0] == "attention"
    assert f"Weights {'b' * 16}" in web.admin.get("/").text
    rig.wait(40)
    rig.node.leases.announce(ours)
    assert verdict(web) == ("healthy",)


def test_with_a_full_disk_the_node_is_alive_but_not_ready(make_rig):
    web = Web(make_rig(storage={"min_free_mb": 10**12}))
    assert [web.stranger().get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    assert "The disk is full, so new images are refused." in verdict(web)
    assert web.admin.post("/api/studies", content=b"any").status_code == 503


def test_turnaround_is_by_nearest_rank_within_its_period(web, rig):
    rig.clock.now += 1800
    crowd.fill(rig.node.ledger, 41, days=1)
    with rig.node.ledger.write() as db:
        db.run("UPDATE studies SET delivery_seconds = id, delivered_at = ? - 3600 * (id > 20)", db.now)
        db.run(
            "UPDATE studies SET delivery_seconds = 9000, delivered_at = ? WHERE id = 41", db.now - 2 * 86400
        )

    def figures(spread):
        return spread["studies"], spread["median_seconds"], spread["p95_seconds"]

    day, week = (web.get("/api/status", period=each)["turnaround"] for each in ("day", "week"))
    assert (figures(day), figures(week)) == ((40, 20, 38), (41, 21, 39))
    assert [figures(each) for each in day["steps"][-3:]] == [(0, None, None), (20, 30, 39), (20, 10, 19)]
    assert metrics(web)["pulmonode_turnaround_seconds p95"] == 38
    assert all(web.admin.get(f"/?period={each}").is_success for each in ("day", "week", "month"))


def test_promtool_accepts_the_metrics_and_the_manual_and_the_alert_rules_know_them(web, rig):
    rig.send(series() + series(to_mm=5))
    rig.wait(10)
    text = web.admin.get("/metrics").text
    done = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr

    def names(text):
        return set(re.findall(r"\bpulmonode_[a-z_]+", text))

    assert names((ROOT / "docs/operations.md").read_text()) == names(text)
    assert names((ROOT / "deploy/prometheus/alerts.yml").read_text()) <= names(text)


def test_every_state_and_alarm_has_its_words_and_its_place_in_the_manual():
    assert (set(words.STATES), set(TITLE_AND_ADVICE)) == (set(StudyState), set(Alarm))
    manual = (ROOT / "docs/operations.md").read_text()
    assert not [name for name in (*StudyState, *Alarm) if f"`{name}`" not in manual]
