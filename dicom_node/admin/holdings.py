"""What each destination holds of one study, as far as its answers show, and what it still lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import Field

from dicom_node.admin.record import Record
from dicom_node.admin.words import sentence
from dicom_node.config.settings import MESSAGE_TYPES, DestinationSettings, Settings
from dicom_node.ledger import deliveries, destinations
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.deliveries import Delivery
from dicom_node.ledger.results import REJECTION, Result
from dicom_node.ledger.states import DeliveryState, ResultState
from dicom_node.ledger.studies import Study
from worker.protocol.findings import AnalysisStatus

_NO_LONGER_STANDING = {
    ResultState.REPLACED: "an earlier result",
    ResultState.WITHDRAWN: "the withdrawn result",
    ResultState.MISIDENTIFIED: "a result under patient details that have since been corrected",
}


class Holding(Record):
    """What one destination has of a study."""

    destination: str
    has_result: bool = Field(description="It has stored each object of the current result that it takes.")
    needs_attention: bool = Field(description="Something fails to arrive, or must be removed there by hand.")
    text: str


@dataclass(frozen=True)
class _Statement:
    text: str
    needs_attention: bool = False


def holdings(db: Transaction, study: Study, results: Sequence[Result], settings: Settings) -> list[Holding]:
    """Describe each destination that has been sent any of these results, or should have the current one."""
    configured = {each.name: each for each in settings.destinations}
    errors = {each.name: each.error for each in destinations.every_destination(db)}
    sent = deliveries.of_study(db, study.id)
    current = next((each for each in results if each.state is ResultState.CURRENT), None)
    found = []
    for name in dict.fromkeys([*configured, *(each.destination for each in sent)]):
        here = [each for each in sent if each.destination == name]
        own = [each for each in here if current and each.result_id == current.id and not each.takes_back]
        account = _Account(study, configured.get(name), errors.get(name, ""), here)
        statements = list(account.of_current(current, own)) if current else []
        statements += (
            said for each in results if each.state in _NO_LONGER_STANDING for said in account.of_past(each)
        )
        if statements:
            found.append(
                Holding(
                    destination=name,
                    has_result=any(each.sent_at for each in own) and not _lacking(own),
                    needs_attention=any(each.needs_attention for each in statements),
                    text=" ".join(dict.fromkeys(each.text for each in statements)),
                )
            )
    return found


@dataclass(frozen=True)
class _Account:
    """One destination's deliveries of one study. `error` says why it is down, if it is."""

    study: Study
    settings: DestinationSettings | None
    error: str
    deliveries: list[Delivery]

    def of_current(self, result: Result, own: list[Delivery]) -> Iterator[_Statement]:
        """Say what it has of the current result, whose deliveries to it are `own`."""
        if not own:
            if self.settings:
                yield _not_sent(self.settings, result)
            return
        stored, lacking = [each for each in own if each.sent_at], _lacking(own)
        what = "the signed result" if result.verified else "the result"
        if result.status is AnalysisStatus.NOT_ANALYSED:
            what = "the “not analysed” notice"
        if stored and lacking:
            yield _Statement(f"It has a part of {what}, and lacks the {_kinds(lacking)}.")
        elif stored:
            yield _Statement(f"It has {what}.")
        elif any(each.may_have_arrived for each in own):
            yield _Statement(f"It has not confirmed that it has {what}.")
        else:
            yield _Statement(f"It does not have {what}.", needs_attention=not lacking)
        if unwanted := [each for each in own if each.unsupported]:
            yield _Statement(f"It does not take the {_kinds(unwanted)}.")
        if not lacking and (again := [each for each in own if each.is_owed]):
            yield _Statement("The copy that was resent has not arrived.")
            yield from self._why_not(again)
        yield from self._why_not(lacking)

    def of_past(self, result: Result) -> Iterator[_Statement]:
        """Say what has become there of a result that no longer stands."""
        own = [each for each in self.deliveries if each.result_id == result.id]
        if not (shown := [each for each in own if each.may_have_arrived and not each.takes_back]):
            return
        what, is_harmful = _NO_LONGER_STANDING[result.state], result.state is not ResultState.REPLACED
        still_has = f"It {'still has' if any(each.sent_at for each in shown) else 'may have'} {what}"
        notes = [each for each in own if each.takes_back and each.state is not DeliveryState.DROPPED]
        is_rejected = any(each.kind == REJECTION for each in notes)
        if shown[0].kind in MESSAGE_TYPES and not _lacking(notes):
            yield from self._of_past_report(result, shown[0], notes)
        elif waiting := _lacking(notes):
            note = "rejection note" if is_rejected else "notice of withdrawal"
            yield _Statement(f"{still_has}: the {note} has not arrived.", is_harmful)
            yield from self._why_not(waiting)
        elif is_rejected and {each.note_id for each in shown} <= {each.id for each in notes}:
            yield _Statement(f"It has accepted a rejection note, which asks it to hide {what}.")
        elif notes and not is_rejected:
            yield _Statement(f"{still_has}, behind a notice of withdrawal. Remove both there by hand.", True)
        else:
            yield _Statement(
                f"{still_has}. Remove that there by hand." if is_harmful else f"{still_has}.", is_harmful
            )

    def _of_past_report(self, result: Result, shown: Delivery, notes: list[Delivery]) -> Iterator[_Statement]:
        """Say what has become of an HL7 or FHIR report, of which the last message to arrive counts."""
        what = _NO_LONGER_STANDING[result.state]
        if notes and shown.kind == "hl7" and result.state is ResultState.MISIDENTIFIED:
            text = f"It has been told to remove {what}. Check the wrong patient's record there."
            yield _Statement(text, needs_attention=True)
        elif notes:
            yield _Statement(f"It has been told that {what} was entered in error.")
        elif not any(each.sent_at for each in self.deliveries if each.id > shown.id):
            yield _Statement(f"It may still show {what}.", result.state is not ResultState.REPLACED)

    def _why_not(self, unsent: Sequence[Delivery]) -> Iterator[_Statement]:
        """Say why these objects have not arrived, and whether they will."""
        for each in unsent:
            if each.state is DeliveryState.DROPPED:
                yield _Statement("Sending was stopped.")
            elif each.state is DeliveryState.REFUSED:
                yield _Statement(f"{sentence(each.error)} The node has stopped trying.", True)
            elif self.study.identity_in_doubt:
                yield _Statement("Nothing is sent while the patient is in doubt.", True)
            elif not self.settings:
                yield _Statement("It is no longer in the configuration.", True)
            elif error := self.error or each.error:
                yield _Statement(f"{sentence(error)} The node keeps trying.", True)
                return
        if (
            any(each.state is DeliveryState.PENDING for each in unsent)
            and self.settings
            and not self.study.identity_in_doubt
        ):
            yield _Statement("That is on its way.")


def _not_sent(destination: DestinationSettings, result: Result) -> _Statement:
    """Say why a result was never queued for a destination."""
    if not destination.verified_only or result.verified:
        return _Statement("It was not a destination when this result left, and has not been sent it.")
    if result.status is AnalysisStatus.NOT_ANALYSED:
        return _Statement(
            "It takes verified results only, so it is not told that this was not analysed.", True
        )
    return _Statement("It takes verified results only, and gets nothing until a reader signs.")


def _lacking(own: Sequence[Delivery]) -> list[Delivery]:
    return [each for each in own if not each.sent_at and not each.unsupported]


def _kinds(objects: Sequence[Delivery]) -> str:
    return ", ".join(dict.fromkeys(each.kind.upper() for each in objects))
