"""Celery workers on a real Redis, when jobs and brokers misbehave."""

import base64
import json
import subprocess
import sys

import pytest
import redis

from tests.cheap import series
from tests.peers import Orthanc, Redis, Relay, Service, Worker, save, storescu, wait_until

JOBS = {"attempts": 2, "lease_seconds": 4, "time_limit_seconds": 7, "memory_limit_mb": 700}


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.redis, self.pacs = Redis(folder / "redis"), Orthanc(folder / "pacs")
        broker, destinations = {"url": self.redis.url}, [self.pacs.destination(objects=["sr"])]
        self.node = Service(
            folder / "node", broker=broker, destinations=destinations, jobs=JOBS, worker={"processes": 0}
        )
        self.firewall = Relay(self.redis.port)
        self.worker = Worker(
            folder / "worker",
            self.node.url,
            {"url": f"redis://127.0.0.1:{self.firewall.port}"},
            "tests.cheap",
            processes=4,
        )

    def send(self, description=""):
        images = series(spacing_mm=5, SeriesDescription=description)
        storescu(self.node.dicom_port, save(images, self.folder / images[0].StudyInstanceUID), "-R")
        return images[0].StudyInstanceUID

    def wait(self, study_uid, state="done"):
        sql = "SELECT outcome FROM studies WHERE uid = ? AND state = ?"
        return wait_until(lambda: self.node.rows(sql, study_uid, state), 90, lambda: self.worker.log)[0][
            "outcome"
        ]

    def errors(self, study_uid):
        sql = """SELECT error FROM studies JOIN jobs ON study_id = studies.id
                 JOIN attempts ON job_id = jobs.id WHERE uid = ? AND attempts.outcome = 'failed'"""
        return [row["error"] for row in self.node.rows(sql, study_uid)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    with site.redis, site.firewall, site.pacs, site.node, site.worker:
        yield site


def test_a_job_that_always_fails_is_given_up_the_pacs_is_told_and_the_queue_moves_on(site):
    faults = {
        "CRASH": "stopped answering",
        "HANG": "time_limit",
        "HOG 800": "memory_limit",
        "RAISE": "RuntimeError",
    }
    studies = {description: site.send(description) for description in faults}
    outlasts_its_lease = site.send("SLOW 4.5")
    for description, study_uid in studies.items():
        assert site.wait(study_uid) == "not-analysed"
        assert [faults[description] in error for error in site.errors(study_uid)] == [True, True]
        assert len(site.pacs.datasets(StudyInstanceUID=study_uid)) == 1
    assert (site.wait(outlasts_its_lease), site.errors(outlasts_its_lease)) == ("analysed", [])
    assert len(site.pacs.datasets(StudyInstanceUID=outlasts_its_lease)) == 1
    assert "RuntimeError" in site.worker.log
    assert "Privatename" not in site.worker.log + site.node.log


def test_a_worker_that_is_asked_to_stop_finishes_its_job_and_one_that_is_killed_loses_none(site):
    for end, errors in (site.worker.stop, []), (site.worker.kill, ["the worker stopped answering"]):
        study_uid = site.send("SLOW 2")
        site.wait(study_uid, "analysing")
        end()
        site.worker.start()
        assert (site.wait(study_uid), site.errors(study_uid)) == ("analysed", errors)


def test_redis_holds_no_patient_data_and_may_restart_empty_with_tasks_in_it(site):
    site.worker.kill()
    study_uid = site.send()
    with redis.Redis.from_url(site.redis.url) as broker:
        (task, *_) = wait_until(lambda: broker.lrange("pulmonode", 0, -1))
    assert json.loads(task)["content-type"] == "application/json"
    assert json.loads(base64.b64decode(json.loads(task)["body"]))[:2] == [[], {}]

    for restart in range(2):
        site.redis.kill()
        later = site.send()
        site.redis.start()
        if restart == 0:
            site.worker.start()
        assert site.wait(study_uid) == site.wait(later) == "analysed"


def test_a_busy_worker_goes_on_when_redis_dies_between_two_of_its_tasks(site):
    studies = [site.send("SLOW 3") for _ in range(9)]
    site.redis.kill()
    running = "SELECT id FROM jobs WHERE state = 'running'"
    wait_until(lambda: not site.node.rows(running))
    site.redis.start()
    assert {site.wait(study_uid) for study_uid in studies} == {"analysed"}


def test_a_worker_whose_broker_connection_dies_in_silence_makes_a_new_one(site):
    site.firewall.forget_connections()
    assert site.wait(site.send()) == "analysed"


def test_no_model_is_opened_before_the_fork():
    code = "import onnxruntime; del onnxruntime.InferenceSession; import worker.tasks"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
