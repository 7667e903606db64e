"""The node's whole life cycle as a Hypothesis state machine, for the tests and `benchmarks.life_cycle`.

The node is real, from an image's bytes to the outbox. The clock, the analysis and the PACS are stand-ins.
"""

import shutil
import tempfile
from collections import Counter
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path
from typing import ClassVar
from unittest.mock import patch

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule, run_state_machine_as_test

from dicom_node.dicom.receiver import Sender
from dicom_node.dicom.remote import Unreachable
from dicom_node.ledger import jobs
from dicom_node.review.desk import Desk
from dicom_node.schedule import readiness
from dicom_node.schedule.leases import LeaseGone
from tests import life_cycle_world as world
from tests.life_cycle_admin import Administrators, button
from tests.life_cycle_review import Readers, read_record
from tests.life_cycle_world import (
    DESTINATIONS,
    LOST_ANSWER,
    STRAY,
    VERIFIED_ONLY,
    WHOLE,
    Patient,
    Record,
    Study,
    seconds,
    which,
)
from tests.rig import Rig, destination
from worker.intake.stack import Stack
from worker.protocol.job import JobResult

UNDER_WAY = "receiving", "queued", "analysing", "holding", "delivering"
NOTICED_SECONDS = 65  # by then, a probe must have found a PACS down
MAX_STEPS = 500  # of one part of the node, at one moment
MEMORY = Path("/dev/shm")  # no run here is about a power cut, so none need wait for a disk

arrival = st.tuples(st.sampled_from([6, 6, 6, 5, 3]), st.sampled_from(["sent"] * 4 + ["sought", "retrieved"]))
status = st.sampled_from([0x0110, 0, 0, 0x0110, 0xA700, 0xA778, 0xC000, 0x0122, 0xB000, 0x0111, LOST_ANSWER])


class LifeCycle(Administrators, Readers):
    """`counts` gathers what all the runs have covered."""

    counts: ClassVar = Counter()

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=MEMORY if MEMORY.is_dir() else None))
        self.rig = Rig(
            self.folder,
            destinations=[
                destination(
                    name,
                    objects=["sr", "pr"],
                    rejection_notes=name == "archive",
                    verified_only=name == VERIFIED_ONLY,
                )
                for name in (*DESTINATIONS, VERIFIED_ONLY)
            ],
            priors={"compare": False},
            storage={"min_free_mb": 1, "record_days": 20},
        )
        self.studies = {}
        for name, outbox in self.rig.node.outboxes.items():
            self.rig.remotes[name] = outbox.remote = world.Pacs(name, self.studies)
        self.rig.node.desk.refetcher.remotes = {"pacs": self.rig.remotes["pacs"]}
        self.worker, self.taken, self.patients, self.broken = "works", [], 0, False

    # What the hospital does

    @initialize(arrivals=st.lists(arrival, min_size=3, max_size=6))
    def open(self, arrivals):
        self.new_studies(arrivals, 0)

    @rule(arrivals=st.lists(arrival, min_size=1, max_size=3), then=seconds)
    def new_studies(self, arrivals, then):
        for slices, way in arrivals:
            self.counts["studies"] += 1
            patient, uid = self._new_patient(), f"2.25.1{len(self.studies):06}"
            self.studies[uid] = study = Study(uid, patient, patient)
            if way == "sought":  # as a prior, from a PACS that allows no retrieval and then sends it
                with suppress(Unreachable), self.rig.node.reception.awaiting_move(f"{uid}.2", "PACS"):
                    raise Unreachable("it refuses")
            self._send(study, range(slices), patient, Sender("PACS", prior=way == "retrieved"))
        self._wait(then)

    @rule(which=which, what=st.sampled_from(["rest", "all", "stale"]), then=seconds)
    def send_again(self, which, what, then):
        study = self._pick(which)
        known = set(study.record.carried)
        numbers = set(WHOLE) - known if what == "rest" else set(WHOLE) | known
        self._send(study, sorted(numbers), study.first_patient if what == "stale" else study.patient)
        self._wait(then)

    @rule(which=which, name_only=st.booleans(), images=st.sampled_from([7, 7, 7, 2]), then=seconds)
    def correct(self, which, name_only, images, then):
        study = self._pick(which)
        study.patient = self._new_patient(study.patient.number if name_only else None)
        self._send(study, sorted(study.record.carried)[:images], study.patient)
        self.counts["corrections"] += 1
        self._wait(then)

    @rule(which=which, confirmed=st.booleans(), then=seconds)
    def correct_back(self, which, confirmed, then):
        study = self._pick(which)
        for patient in self._new_patient(), study.patient:
            study.patient = patient
            self._send(study, sorted(study.record.carried), patient)
            self._wait(min(then, 130))
        self.press(which, ["confirm"] if confirmed else [], None, then)

    @rule(which=which, same_id=st.booleans(), buttons=st.lists(button, max_size=2), then=seconds)
    def second_patient(self, which, same_id, buttons, then):
        study = self._pick(which)
        self._send(study, [STRAY], self._new_patient(study.patient.number if same_id else None))
        self.counts["second patients"] += 1
        self.press(which, buttons, None, then)

    @rule(
        name=st.sampled_from([*DESTINATIONS, VERIFIED_ONLY]),
        status=status,
        grace=st.integers(0, 3),
        down=st.sampled_from([False, False, True]),
        then=seconds,
    )
    def change_pacs(self, name, status, grace, down, then):
        pacs = self.rig.remotes[name]
        pacs.status, pacs.grace = status, grace
        pacs.down_since = (pacs.down_since or self.rig.clock.now) if down else None
        self.counts["PACS faults"] += bool(status or down)
        self._wait(then)

    @rule(
        worker=st.sampled_from(["works", "works", "dies", "hangs", "absent"]),
        paused=st.sampled_from([False] * 5 + [True]),
        then=seconds,
    )
    def change_worker(self, worker, paused, then):
        self.worker = worker
        with self.rig.node.ledger.write() as db:
            (jobs.pause if paused else jobs.resume)(db)
        self._wait(then)

    @rule(step_seconds=st.sampled_from([0, -3600, 3600]), restart=st.booleans(), then=seconds)
    def disturb_node(self, step_seconds, restart, then):
        self.rig.clock.step_seconds += step_seconds
        if restart:
            self.rig.restart(down_seconds=60)
        self.counts.update({"clock steps": bool(step_seconds), "restarts": restart})
        self._wait(then)

    # What must hold after every step

    @invariant()
    def all_is_well(self):
        self.broken = True
        self._check(finished=False)
        self.broken = False
        self.counts["steps"] += 1

    def teardown(self):
        """Once everything works again, nothing may still be "on its way"."""
        try:
            if not self.broken:
                for pacs in self.rig.remotes.values():
                    pacs.status, pacs.down_since = 0, None
                self.change_worker("works", False, 1000)
                self._wait(1000)
                self._check(finished=True)
        finally:
            self.rig.node.close()
            shutil.rmtree(self.folder)

    def _check(self, finished):
        assert not (faults := [each for pacs in self.rig.remotes.values() for each in pacs.faults]), faults[0]
        self.check_reviews(finished)
        alarmed = (
            "EXISTS (SELECT 1 FROM alarms WHERE study_id = studies.id AND cleared_at IS NULL) AS alarmed"
        )
        doubts = []
        for row in self.rig.rows(f"SELECT uid, state, review_at, {alarmed} FROM studies"):
            record = self.studies[row["uid"]].record
            for stored in record.stored.values():
                same = Counter(each for each in stored.values() if each.modality == "SR")
                assert max(same.values(), default=0) <= 1 + record.requests, "a result was delivered twice"
            if record.stopped or not record.sent_in_own_right:
                continue
            lacks = not all(map(record.has_outcome, DESTINATIONS))
            on_its_way = not finished and (row["state"] in UNDER_WAY or row["review_at"] is not None)
            if lacks and not on_its_way and not (record.excused and row["state"] == "ignored"):
                assert row["alarmed"], (
                    f"a study is {row['state']} with no alarm, and a PACS lacks its outcome"
                )
                doubts.append("an outcome is lacking")
            if not record.patient:
                doubts.append("a patient is in doubt")
        owed = self.rig.rows(
            """SELECT destination, uid FROM deliveries JOIN objects ON objects.id = object_id
               WHERE state = 'pending'"""
        )
        doubts += [
            "an object has failed"
            for each in owed
            if each["uid"] in self.rig.remotes[each["destination"]].failed
        ]
        for pacs in self.rig.remotes.values():
            if pacs.down_since is not None and self.rig.clock.now - pacs.down_since > NOTICED_SECONDS:
                doubts.append("a PACS is down")
        assert not doubts or self.rig.health[0] != "healthy", f"the node is healthy, although {doubts[0]}"

    # How it is done

    def _new_patient(self, number=None):
        self.patients += 1
        return Patient(number or self.patients, self.patients)

    def _pick(self, which):
        return list(self.studies.values())[-1 - which % len(self.studies)]

    def _send(self, study, numbers, patient, sender=Sender("PACS")):  # noqa: B008
        record = study.record
        for number in numbers:
            assert not self.rig.send([world.image(study.uid, number, patient)], caller=sender)
            record.receive(number, patient)
            record.sent_in_own_right |= not sender.prior

    def _wait(self, seconds):
        """Let time pass in a few long strides, and let the node do whatever falls due after each."""
        node, start = self.rig.node, self.rig.clock.now
        for share in (0.2, 1) if seconds > 1 else (1,) * seconds:
            self.rig.clock.now = start + share * seconds
            node.watch()
            for step in (
                node.readiness.step,
                self._work,
                node.readiness.step,
                *(each.step for each in node.outboxes.values()),
            ):
                assert not all(step() for _ in range(MAX_STEPS)), f"{step.__qualname__} never comes to rest"
        node.watch()  # the service does so every second
        if seconds > 1:
            while node.retention.step():
                pass
            known = {row["uid"] for row in self.rig.rows("SELECT uid FROM studies")}
            for study in (
                each for each in self.studies.values() if each.record.carried and each.uid not in known
            ):
                study.record = Record()
                self.counts["records expired"] += 1

    def _work(self):
        if self.worker == "works" and self.taken:  # what it was busy with, for which its lease may be gone
            with suppress(LeaseGone):
                self._finish(self.taken.pop())
            return True
        if self.worker == "absent" or not self.rig.rows("SELECT 1 FROM jobs WHERE state = 'queued'"):
            return False
        if job := self.rig.claim():
            self.counts["worker deaths"] += self.worker == "dies"
            if self.worker == "dies":
                self.rig.node.leases.worker_ended("test-worker", blameless=False)
            else:
                self.taken.append((job, self._analyse(job)))
        return bool(job)

    def _analyse(self, job):
        stack = Stack.from_json(job.stacks[0])
        (source,) = self.rig.rows("SELECT file FROM images WHERE uid = ?", stack.instances[0])
        whole = len(stack.slices) == len(WHOLE)
        findings = {"status": "analysed" if whole else "partly-analysed", "reasons": [], "nodules": []}
        findings |= {"series_uid": stack.series_uid, "verified": (signed := bool(job.signing))}
        record = None if signed else stack.to_json()
        objects = world.result_objects(self.rig.node.spool.path(source["file"]), len(stack.slices), signed)
        return JobResult(findings=findings, stack=0, covers_lungs=whole, record=record), list(objects)

    def _finish(self, taken):
        job, (report, objects) = taken
        self.rig.node.leases.finish(
            job.lease, report, [self.rig.node.spool.incoming(each) for each in objects]
        )
        if job.signing:
            self._signed(job, world.uid_of(objects[0]))
        else:
            self.counts["analyses"] += 1


class _InThisThread(Executor):
    """Writes the spool's files without a thread to wake for each."""

    def __init__(self, *_):
        pass

    def submit(self, function):
        (future := Future()).set_result(function())
        return future


def run(examples, seed):
    """Run the machine, and return what it covered. Raises AssertionError if an invariant breaks."""
    settings = hypothesis.settings(
        max_examples=examples,
        stateful_step_count=20,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],  # twenty steps can be read, and shrinking them takes minutes
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    LifeCycle.counts = Counter()
    with (
        patch.object(readiness, "SHORTEST_CHEST_MM", 10),  # these chests are six slices long
        patch("dicom_node.spool.files.ThreadPoolExecutor", _InThisThread),
        patch.object(Desk, "_read_record", read_record),
    ):
        run_state_machine_as_test(hypothesis.seed(seed)(lambda: LifeCycle()), settings=settings)
    return LifeCycle.counts
