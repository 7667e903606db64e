"""The administrators in `tests.life_cycle`: each button, and what pressing it excuses the node from."""

from contextlib import suppress

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from dicom_node.ledger import alarms, studies
from dicom_node.schedule import actions, identity
from tests.life_cycle_world import Record, seconds, which

button = st.sampled_from(["cancel", "resend", "analyse", "withdraw", "front", "dismiss", "confirm", "delete"])


class Administrators(RuleBasedStateMachine):
    """The part of `LifeCycle` that is about the console's actions."""

    @rule(
        which=which,
        buttons=st.lists(button, min_size=1, max_size=2),
        only=st.sampled_from([None, None, "pacs"]),
        then=seconds,
    )
    def press(self, which, buttons, only, then):
        for each in buttons:
            with suppress(actions.NotPossible):
                self._press(self._pick(which), each, only)
                self.counts[f"action: {each}"] += 1
        self._wait(then)

    def _press(self, study, button, only):
        node, record, files = self.rig.node, study.record, []
        with node.ledger.write() as db:
            if not (found := studies.with_uid(db, study.uid)):
                raise actions.NotPossible
            match button:
                case "analyse":
                    actions.analyse_again(db, found, "admin")
                    record.stopped, record.sent_in_own_right, record.requests = (
                        False,
                        True,
                        record.requests + 1,
                    )
                case "resend":
                    actions.resend(db, node.releases, found, "admin", only)
                    record.stopped, record.excused = False, record.excused or record.stopped
                    for name in [only] if only else self.rig.remotes:
                        self.rig.remotes[name].failed.clear()
                case "cancel":
                    actions.cancel(db, found, "admin")
                    record.stopped, record.signature_pending = True, None
                case "withdraw":
                    actions.withdraw(db, node.releases, found, "admin")
                    record.stopped, record.verified, record.signature_pending = True, None, None
                case "front":
                    actions.move_to_front(db, found, "admin")
                case "dismiss":
                    for alarm in (each for each in alarms.open_for_study(db, found.id) if each.dismissible):
                        alarms.clear_alarm(db, alarm.kind, alarm.subject)
                        record.excused = True
                case "confirm":
                    if not (details := identity.confirmable(db, found)):
                        raise actions.NotPossible
                    assert identity.confirm(db, found, "admin", details.id)
                    record.wrong -= set(record.carried.values())
                    record.requests += 1
                    assert record.patient, "details were confirmed that not every image carries"
                case "delete":
                    files, study.record = actions.delete(db, found, node.settings.timing), Record()
        node.spool.remove(files)
