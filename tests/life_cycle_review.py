"""The readers in `tests.life_cycle`: what they do, and what must hold of their work and their signatures.

A record here is just the analysed stack, and a review's work a serial number.
"""

import itertools
from contextlib import suppress
from types import SimpleNamespace

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from dicom_node.ledger import reviews, studies, worklist
from dicom_node.review import rules
from dicom_node.review.desk import Desk
from dicom_node.schedule.actions import NotPossible
from tests.life_cycle_world import DESTINATIONS, VERIFIED_ONLY, WHOLE, seconds, which
from worker.intake.stack import Stack
from worker.protocol.review import Review

_serials = itertools.count()

_step = st.sampled_from(["save", "save", "sign", "discard", "take over", "stale save"])
steps = st.lists(st.tuples(st.sampled_from(["ana", "ana", "ben"]), _step), min_size=1, max_size=3)


def read_record(desk: Desk, result_id):
    with desk._ledger.read() as db:
        stack = Stack.from_json(reviews.record_of(db, result_id))
    return SimpleNamespace(stack=stack, candidate=stack, prior_stack=None)


class Readers(RuleBasedStateMachine):
    """The part of `LifeCycle` that is about review and signing."""

    @rule(which=which, steps=steps, then=seconds)
    def review(self, which, steps, then):
        self._review(self._pick(which), steps)
        self._wait(then)

    @rule(
        which=which,
        before=steps,
        between=st.sampled_from([0, 6]),
        event=st.sampled_from(
            ["analyse", "more images", "crash", "correction", "resend", "cancel", "withdraw"]
        ),
        then=seconds,
        after=steps,
    )
    def sign_and_disturb(self, which, before, between, event, then, after):
        """Chance alone would seldom bring a signature and one of these events to the same study."""
        with self.rig.node.ledger.read() as db:
            waiting, _ = worklist.page(db, "", 0, 0, 20)
        if not waiting:
            return
        study = self.studies[waiting[which % len(waiting)].uid]
        self._review(study, [*before, ("ana", "take over"), ("ana", "sign")])
        self._wait(between)
        if event == "more images":
            self._send(study, WHOLE, study.patient)
        elif event == "correction":
            study.patient = self._new_patient()
            self._send(study, sorted(study.record.carried), study.patient)
        elif event == "crash":
            worker, self.worker = self.worker, "dies"
            for _ in range(self.rig.settings.jobs.attempts):
                self._wait(6)
            self.worker = worker
        else:
            with suppress(NotPossible):
                self._press(study, event, None)
        self._wait(then)
        self._review(study, after)

    def _review(self, study, steps):
        for reader, what in steps:
            with suppress(NotPossible):
                if self._open(study, reader):
                    self._do(study, reader, what)
                    self.counts[f"review: {what}"] += 1

    def check_reviews(self, finished):
        with self.rig.node.ledger.read() as db:
            listed = {each.uid for each in worklist.page(db, "", 0, 0, 1000)[0]}
        for row in self.rig.rows(
            """SELECT uid, studies.state, reviews.state AS review, result_id, work,
                      (SELECT group_concat(kind) FROM alarms
                       WHERE study_id = studies.id AND cleared_at IS NULL) AS alarms,
                      (SELECT state FROM results WHERE id = result_id) AS result
               FROM studies LEFT JOIN reviews ON study_id = studies.id AND reviews.state != 'closed'"""
        ):
            record, state = self.studies[row["uid"]].record, row["state"]
            assert row["work"] == record.work.get(row["result_id"]), "a reader's work was lost or overwritten"
            assert state != "unsigned" or row["uid"] in listed, "an unsigned study is not on the worklist"
            assert not (finished and row["review"] == "signing"), "a signature is stuck"
            self.counts["steps with a newer analysis of a signed study"] += row["result"] == "proposed"
            self.counts["steps with a failed signing"] += "signing-failed" in (row["alarms"] or "")
            if record.stopped or record.excused:
                continue
            if record.signature_pending and row["review"] != "signing":
                assert "signing-failed" in (row["alarms"] or ""), "a signature came to nothing in silence"
            if row["result"] == "proposed":
                assert "reader-needed" in (row["alarms"] or ""), "a newer analysis waits in silence"
            if state in ("done", "unsigned") and record.verified:
                holders = [record.stored.get(name, {}) for name in (*DESTINATIONS, VERIFIED_ONLY)]
                assert all(record.verified in each for each in holders), "a PACS lacks the signed result"
            if state == "done" and row["review"]:
                assert record.stored.get(VERIFIED_ONLY), (
                    "a study is done, and a PACS still awaits a signature"
                )

    def _open(self, study, reader):
        """Open a study and let its images come, which must start nothing."""
        node = self.rig.node
        activity = "SELECT review_at, state, (SELECT count(*) FROM jobs) FROM studies WHERE uid = ?"
        with node.ledger.write() as db:
            if not (found := studies.with_uid(db, study.uid)):
                return False
            node.desk.open(db, found, reader)
            review = reviews.live(db, found.id)
        before, patient = self.rig.rows(activity, study.uid), study.record.patient
        while node.desk.refetcher.step():
            self.counts["fetches for a reader"] += 1
        if patient == study.record.patient:
            assert self.rig.rows(activity, study.uid) == before, "fetching images again has started something"
        if review and self._may_hold(study.record, review, reader):
            study.record.held = review.id, reader, self.rig.clock.now
        return bool(review)

    def _may_hold(self, record, review, reader):
        review_id, holder, since = record.held or (None, None, None)
        return review_id != review.id or holder == reader or self.rig.clock.now - since >= rules.HOLD_SECONDS

    def _do(self, study, reader, what):
        node, record = self.rig.node, study.record
        with node.ledger.write() as db:
            found = studies.with_uid(db, study.uid)
            if not (seen := reviews.live(db, found.id)):
                raise NotPossible
            if what == "take over":
                node.desk.open(db, found, reader, take_over=True)
                record.held = seen.id, reader, self.rig.clock.now
                return
            revision = seen.revision - (what == "stale save")
            review = rules.to_change(db, found, reader, seen.result_id, revision)
            assert what != "stale save", "a stale page could save"
            assert self._may_hold(record, review, reader), "a reader changed what another has open"
            if what == "save":
                rules.save(db, review, reader, Review(other_finding=str(serial := next(_serials))))
                record.work[review.result_id] = f'{{"other_finding":"{serial}"}}'
                record.held = review.id, reader, self.rig.clock.now
            elif what == "discard":
                rules.discard(db, found, review, reader)
                result_id, record.work[result_id] = record.signed_work
                record.excused, record.signature_pending = True, None
                record.held = record.held if result_id == review.result_id else None
            else:
                node.desk.sign(db, found, review, reader, reader.title())
                assert record.patient, "a study was signed while its patient is in doubt"
                is_whole = len(node.desk.record(review.result_id).stack.slices) == len(WHOLE)
                assert is_whole or record.excused or not set(WHOLE) <= set(record.carried), (
                    "a study was signed although more images had come"
                )
                record.signature_pending = review.result_id, record.work.setdefault(review.result_id, "{}")
                record.requests += 1

    def _signed(self, job, uid):
        """Note that the node has taken a signing job's result, whose SR has this UID."""
        record = self.studies[job.study_uid].record
        signed = job.signing.review.model_dump_json(exclude_defaults=True)
        assert record.signature_pending[1] == signed, "what was written is not what was signed"
        record.signed_work, record.signature_pending = record.signature_pending, None
        record.verified, record.held = uid, None
        self.counts["verified results"] += 1
