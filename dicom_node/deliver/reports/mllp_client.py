"""A destination that takes HL7 v2 messages over MLLP, with or without TLS."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import hl7
from hl7.mllp import HL7StreamReader, HL7StreamWriter, InvalidBlockError, open_hl7_connection

from dicom_node.config.settings import DestinationSettings
from dicom_node.deliver.reports.oru import ENCODING, oru_r01
from dicom_node.deliver.reports.report import Report, ReportRemote
from dicom_node.dicom.reachability import Cause, ConnectionFailure, Endpoint, cause_of_error, diagnose
from dicom_node.dicom.remote import Answer, Receipt, Unreachable

CONNECT_SECONDS = 10
ACK_SECONDS = 30
LISTEN_SECONDS = 0.5  # after connecting, for a peer that hangs up or speaks first
MAX_ACK_BYTES = 1 << 20  # some receivers quote the whole message

# Table 0008. AE and CR find fault with the message itself; AR and CE may pass when it comes again.
_ACKNOWLEDGEMENTS = {
    "AA": Answer.STORED,
    "CA": Answer.STORED,
    "AE": Answer.REFUSED,
    "CR": Answer.REFUSED,
    "AR": Answer.FAILED,
    "CE": Answer.FAILED,
}
# Table 0357, which decides where it is given. The receiver's own words may name the patient, so are left out.
_ERRORS = {
    "100": (Answer.REFUSED, "it finds the segments out of order"),
    "101": (Answer.REFUSED, "it requires a field that is empty"),
    "102": (Answer.REFUSED, "it finds a field of the wrong type"),
    "103": (Answer.REFUSED, "it does not know a coded value"),
    "200": (Answer.REFUSED, "it takes no ORU message"),
    "201": (Answer.REFUSED, "it does not take the event R01"),
    "202": (Answer.REFUSED, "it takes no production messages"),
    "203": (Answer.REFUSED, "it does not take version 2.5.1"),
    "204": (Answer.FAILED, "it does not know the patient or the order"),
    "205": (Answer.REFUSED, "it has this identifier already"),
    "206": (Answer.FAILED, "the record is locked there"),
    "207": (Answer.FAILED, "it had an internal error"),
}
_NOT_MLLP = "what answers is not HL7 over MLLP; check the port number"
_NO_ACK = "it sends no acknowledgement; set it to acknowledge each message, and check the port number"
_DROPPED = "it drops the connection; check that it lists this machine's address, and see its log"
# These show only once the message has been written, yet mean that no one has read it.
_CAUSES_BELOW_MLLP = (Cause.OUR_CERTIFICATE_REFUSED, Cause.PLAIN_TO_TLS_PORT)
_READ_ERRORS = (OSError, EOFError, ValueError, InvalidBlockError)


class MllpRemote(ReportRemote):
    """The client of a destination whose protocol is `hl7`. Each message has a connection of its own."""

    def __init__(self, destination: DestinationSettings) -> None:
        self._destination = destination
        self._name = destination.address

    def echo(self, strict: bool = False) -> str:
        """Open a connection and close it. HL7 has no echo, so only a report can show more."""
        asyncio.run(self._listen())
        return f"{self._name} takes connections; only a report can show that it takes HL7"

    def send(self, report: Report) -> Receipt:
        """Send one ORU^R01 and wait for the acknowledgement that names it."""
        return asyncio.run(self._exchange(oru_r01(report, self._destination), report.control_id))

    async def _listen(self) -> None:
        async with self._connection() as (reader, _):
            try:
                greeting = await asyncio.wait_for(reader.read(1), LISTEN_SECONDS)
            except TimeoutError:
                return
            except OSError:
                greeting = b""
        if not greeting:
            self._raise_if_below_mllp()
        raise Unreachable(f"{self._name}: {_NOT_MLLP if greeting else _DROPPED}")

    async def _exchange(self, message: hl7.Message, control_id: str) -> Receipt:
        async with self._connection() as (reader, writer):
            try:
                async with asyncio.timeout(ACK_SECONDS):
                    writer.writemessage(message)
                    await writer.drain()
                    # Only its codes are read, and they are ASCII whatever the rest is.
                    return _receipt((await reader.readblock()).decode("latin-1"), control_id)
            except TimeoutError:
                return Receipt(Answer.UNANSWERED, _NO_ACK)
            except _READ_ERRORS as error:
                has_spoken = isinstance(error, InvalidBlockError) or bool(getattr(error, "partial", b""))
        self._raise_if_below_mllp()
        return Receipt(Answer.UNANSWERED, _NOT_MLLP if has_spoken else _DROPPED)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[tuple[HL7StreamReader, HL7StreamWriter]]:
        to = self._endpoint()
        try:
            opening = open_hl7_connection(
                to.host, to.port, limit=MAX_ACK_BYTES, encoding=ENCODING, ssl=to.tls
            )
            reader, writer = await asyncio.wait_for(opening, CONNECT_SECONDS)
        except (OSError, UnicodeError) as error:
            raise ConnectionFailure(self._name, cause_of_error(error) or diagnose(to)) from error
        try:
            yield reader, writer
        finally:
            writer.close()
            with suppress(OSError):
                await asyncio.wait_for(writer.wait_closed(), LISTEN_SECONDS)
            writer.transport.abort()

    def _raise_if_below_mllp(self) -> None:
        if (cause := diagnose(self._endpoint())) in _CAUSES_BELOW_MLLP:
            raise ConnectionFailure(self._name, cause)

    def _endpoint(self) -> Endpoint:
        to = self._destination
        return Endpoint(to.host or "", to.port or 0, to.tls.files.client() if to.tls else None, is_http=False)


def _receipt(answer: str, control_id: str) -> Receipt:
    """Interpret an acknowledgement. Nothing counts as stored unless it names our message."""
    try:
        ack = hl7.parse(answer.replace("\r\n", "\r").replace("\n", "\r"))
    except Exception:  # the library asserts, and indexes past the end, on what is not HL7
        return Receipt(Answer.UNANSWERED, _NOT_MLLP)
    code, named = _value(ack, "MSA.F1"), _value(ack, "MSA.F2")
    verdict = _ACKNOWLEDGEMENTS.get(code)
    # A receiver that cannot read a message cannot name it either.
    if verdict is None or (named != control_id and (named or verdict is Answer.STORED)):
        return Receipt(Answer.UNANSWERED, "its answer does not acknowledge this message; see its log")
    if verdict is Answer.STORED:
        return Receipt(verdict)
    error = _value(ack, "ERR.F3") or _value(ack, "ERR.F1.R1.C4") or _value(ack, "MSA.F6")  # 2.5, or earlier
    if error in _ERRORS:
        verdict, meaning = _ERRORS[error]
        return Receipt(verdict, f"{meaning} ({code}, error {error})")
    return Receipt(verdict, f"it rejects the message ({code}); see its log")


def _value(message: hl7.Message, key: str) -> str:
    with suppress(LookupError):
        return str(message[key]).strip()
    return ""
