"""The real node in this process, with a clock that the test moves and destinations that are lists."""

import json
from unittest.mock import patch

from pydicom import dcmread

from dicom_node.admin import health
from dicom_node.config.settings import Settings
from dicom_node.deliver.outbox import connect
from dicom_node.dicom.receiver import Sender
from dicom_node.dicom.remote import Answer, Receipt, Unreachable
from dicom_node.ledger import studies
from dicom_node.node import Node
from dicom_node.schedule import actions
from tests import cheap
from tests.peers import encoded
from worker import pipeline
from worker.protocol.job import Presence
from worker.protocol.options import Options
from worker.runtime import attempt

WORKER = Presence(name="test-worker", slots=1)


def destination(name="pacs", **more):
    return {"name": name, "ae_title": "PACS", "host": "127.0.0.1", "port": 1, "objects": ["sr"]} | more


class Clock:
    """Time passes as `now` grows. `step_seconds` is how far someone has set the system clock off."""

    now = 1_800_000_000.0
    step_seconds = 0

    def time(self):
        return self.now + self.step_seconds

    def monotonic(self):
        return self.now


class Pacs:
    def __init__(self):
        self.objects = []
        self.studies = set()
        self.up = True
        self.answer = lambda dataset: Receipt(Answer.STORED)

    @property
    def reports(self):
        """One SR for each result: a replacement may also have a copy, numbered below zero to open first."""
        return [each for each in self.objects if each.Modality == "SR" and each.InstanceNumber > 0]

    def echo(self):
        if not self.up:
            raise Unreachable("it is switched off")
        return "it answers"

    def has_study(self, study_uid):
        return self.echo() and study_uid in self.studies

    def find(self, level, keys):
        return self.echo() and []

    def store(self, files):
        self.echo()
        for dataset in map(dcmread, files):
            receipt = self.answer(dataset)
            if receipt.answer is Answer.STORED:
                self.objects.append(dataset)
            yield receipt


class Rig:
    """Keyword arguments are sections of the settings. While `working` is true, a worker takes every job."""

    def __init__(self, folder, analyse=cheap.analyse, **settings):
        defaults = {
            "data_dir": folder / "data",
            "destinations": [destination()],
            "storage": {"min_free_mb": 1},
        }
        self.settings = Settings.model_validate(defaults | settings)
        self.clock = Clock()
        self.analyse = analyse
        self.working = True
        self.remotes = {each.name: Pacs() for each in self.settings.destinations}
        self.pacs = self.remotes.get("pacs")
        self._start()

    def _start(self):
        self.node = Node(self.settings, self.clock)
        for name, outbox in self.node.outboxes.items():
            outbox.remote = self.remotes[name]
        self.node.priors.remotes = {name: self.remotes[name] for name in self.node.priors.remotes}
        refetcher = self.node.desk.refetcher
        refetcher.remotes = {name: self.remotes[name] for name in refetcher.remotes}

    def connect(self, name="pacs", **changes):
        """Give a destination a real client in place of its list, perhaps with other settings."""
        (settings,) = (each for each in self.settings.destinations if each.name == name)
        remote = connect(settings.model_copy(update=changes), self.settings)
        self.remotes[name] = self.node.outboxes[name].remote = remote
        for remotes in self.node.priors.remotes, self.node.desk.refetcher.remotes:
            if name in remotes:
                remotes[name] = remote

    def restart(self, down_seconds=0):
        self.node.close()
        self.clock.now += down_seconds
        self._start()

    def send(self, datasets, every_seconds=0, caller="CT1", urgent=False):
        """`caller` is a name or a `Sender`. Returns the refusals, if there were any."""
        sender, refusals = caller if isinstance(caller, Sender) else Sender(caller, urgent), []
        for dataset in datasets:
            data = dataset if isinstance(dataset, bytes) else encoded(dataset)
            (incoming := self.node.reception.incoming()).write(data)
            self.node.reception.commit([offer := self.node.reception.admit(incoming, sender)])
            refusals.append(offer.refusal)
            if every_seconds:
                self.wait(every_seconds)
        return [refusal for refusal in refusals if refusal]

    def wait(self, seconds):
        """Let time pass, in steps that grow, and let the node do whatever falls due."""
        start, end = self.clock.now, self.clock.now + seconds
        while self.clock.now < end:
            self.clock.now = min(self.clock.now + max(0.5, (self.clock.now - start) / 20), end)
            self.node.watch()
            steps = [self.node.readiness.step, self.node.priors.step, self._work, self.node.retention.step]
            steps.append(self.node.desk.refetcher.step)
            while any(step() for step in steps + [outbox.step for outbox in self.node.outboxes.values()]):
                pass

    def claim(self):
        return self.node.leases.claim(WORKER)

    def finish(self, job):
        with patch.object(pipeline, "analyse", self.analyse):
            report, objects = attempt.analyse_job(job, self._fetch, Options(), lambda stage: None)
        parts = [self.node.spool.incoming(encoded(each)) for each in objects]
        self.node.leases.finish(job.lease, report, parts)

    def rows(self, sql, *values):
        with self.node.ledger.read() as db:
            return [dict(row) for row in db.all(sql, *values)]

    def act(self, action, *arguments, results=False):
        """An administrator's action on the latest study."""
        with self.node.ledger.write() as db:
            study = studies.get(db, self.study["id"])
            return action(db, *[self.node.releases] * results, study, *arguments)

    def delete(self):
        """Delete the latest study, as the API does."""
        self.node.spool.remove(self.act(actions.delete, self.settings.timing))
        self.node.ledger.erase_deleted()

    @property
    def health(self):
        """The verdict and its problems, given a broker and a worker."""
        self.node.dispatcher.broker_error = None
        self.node.leases.announce(WORKER)
        status = health.status(self.node)
        return status.health, *status.problems

    @property
    def study(self):
        return self.rows("SELECT * FROM studies ORDER BY id DESC")[0]

    @property
    def jobs(self):
        return [job["state"] for job in self.rows("SELECT state FROM jobs ORDER BY id")]

    @property
    def alarms(self):
        return {
            row["kind"]: row["text"] for row in self.rows("SELECT * FROM alarms WHERE cleared_at IS NULL")
        }

    @property
    def findings(self):
        """Of each result that has been released."""
        rows = self.rows("SELECT findings FROM results WHERE released_at IS NOT NULL ORDER BY id")
        return [json.loads(row["findings"]) for row in rows]

    @property
    def files(self):
        return sorted(self.node.spool.root.glob("*/*"))

    def _work(self):
        if job := self.working and self.rows("SELECT 1 FROM jobs WHERE state = 'queued'") and self.claim():
            self.finish(job)
        return bool(job)

    def _fetch(self, stack):
        sql = "SELECT file FROM images WHERE series_uid = ? AND file NOT NULL"
        rows = [row for series_uid in stack.series_uids for row in self.rows(sql, series_uid)]
        return (dcmread(self.node.spool.path(row["file"])) for row in rows)
