"""Keeps track of who calls the node, and says why a scanner is turned away and what to do about it."""

import ipaddress
import json
import re
from contextlib import suppress

from dicom_node.config.listeners import DicomSettings
from dicom_node.ledger import alarms, callers
from dicom_node.ledger.alarms import Alarm
from dicom_node.ledger.callers import CallerKey, Protocol, Rejection
from dicom_node.ledger.database import Ledger, LedgerUnavailable

SAME_CONTACT_SECONDS = 10  # some senders call once for each image, and each record costs a sync
MAX_ALARMS = 20  # a survey of the network tries many titles

# The start of an A-ASSOCIATE-RQ as far as the calling AE title (PS3.8 table 9-11), and of a TLS handshake.
GREETING_BYTES = 42
_ASSOCIATE_REQUEST = re.compile(rb"\x01\x00(?:.{24}([ -~]{16}))?", re.DOTALL)
_TLS_HELLO = b"\x16\x03"

_SEEN_AND_STEP = {
    Rejection.NOT_LISTED: ("it is not in dicom.callers", "add it there, and restart the node"),
    Rejection.WRONG_CALLED_TITLE: ("it calls another AE title", "set it to call {ae_title}"),
    Rejection.AT_LIMIT: (
        "no more associations are allowed",
        "look for a sender that hangs, or raise limits.associations",
    ),
    Rejection.NO_COMMON_CONTEXT: (
        "it asks only for services or transfer syntaxes that the node lacks",
        "compare its settings with the conformance statement",
    ),
    Rejection.WITHOUT_TLS: ("it calls without TLS", "switch TLS on there"),
    Rejection.WITH_TLS: ("it calls with TLS", "switch TLS off there, or add dicom.tls"),
    Rejection.TLS_FAILED: (
        "the TLS handshake fails",
        "check that each end trusts the authority of the other's certificate",
    ),
}
# A limit has an alarm of its own, and scanners that store well may also ask for storage commitment.
_WITHOUT_ALARM = (Rejection.AT_LIMIT, Rejection.NO_COMMON_CONTEXT)


def clause(rejection: Rejection, detail: str, dicom: DicomSettings) -> str:
    """Say what was seen of a caller, and the step to take."""
    seen, step = _SEEN_AND_STEP[rejection]
    return f"{seen}{f' ({detail})' if detail else ''}; {step.format(ae_title=dicom.ae_title)}"


def is_listed(dicom: DicomSettings, address: str, title: str | None = None) -> bool:
    """Tell whether this AE title may call from this address or, without a title, whether any may."""
    ip = _ip_of(address)
    titles = {caller.ae_title for caller in dicom.callers if ip in caller.address}
    return not dicom.callers or bool(titles if title is None else titles & {title, "*"})


def setting_for(caller: CallerKey) -> str:
    """Write the lines of the configuration that let a caller in. They never let in every title."""
    title = caller.name if caller.name not in ("", "*") else "ITS_AE_TITLE"
    return f'[[dicom.callers]]\nae_title = {json.dumps(title)}\naddress = "{caller.address}"'


def _ip_of(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    ip = ipaddress.ip_address(address.partition("%")[0])
    return getattr(ip, "ipv4_mapped", None) or ip


def _dicom_caller(title: str, address: str) -> CallerKey:
    return CallerKey(Protocol.DICOM, title.strip(), str(_ip_of(address)))


class CallerLog:
    """Records each call for the Connections page. Receiving goes on if the ledger cannot be written."""

    def __init__(self, dicom: DicomSettings, ledger: Ledger) -> None:
        self._dicom = dicom
        self._ledger = ledger
        self._recorded_at: dict[CallerKey, float] = {}  # on the monotonic clock

    def accepted(self, title: str, address: str) -> None:
        """Record that a caller has an association. That ends the alarm about its rejection."""
        self._record_accepted(_dicom_caller(title, address))

    def accepted_on_the_web(self, name: str, address: str) -> None:
        """Record that a web client has sent a STOW-RS request."""
        self._record_accepted(CallerKey(Protocol.DICOMWEB, name, address))

    def rejected(self, title: str, address: str, rejection: Rejection, detail: str = "") -> None:
        """Record that a caller has been turned away, and raise the alarm."""
        caller = _dicom_caller(title, address)
        self._recorded_at = {}
        with suppress(LedgerUnavailable), self._ledger.write() as db:
            callers.record_rejected(db, caller, rejection, detail)
            if (
                rejection not in _WITHOUT_ALARM
                and len(alarms.open_of(db, Alarm.CALLER_REJECTED)) < MAX_ALARMS
            ):
                text = f"{caller} was turned away: {clause(rejection, detail, self._dicom)}."
                alarms.raise_alarm(db, Alarm.CALLER_REJECTED, text, str(caller))

    def admits(self, greeting: bytes, address: str) -> bool:
        """Tell from a connection's address and first bytes whether it may go on, and record why not.

        Nothing else is read of a stranger. What is plainly no scanner, such as a browser, leaves no record.
        """
        request, is_tls = _ASSOCIATE_REQUEST.match(greeting), greeting.startswith(_TLS_HELLO)
        title = (request[1] or b"").decode() if request else ""
        if not is_listed(self._dicom, address):
            if request or (is_tls and self._dicom.tls):
                self.rejected(title, address, Rejection.NOT_LISTED)
        elif request and self._dicom.tls:
            self.rejected(title, address, Rejection.WITHOUT_TLS)
        elif is_tls and not self._dicom.tls:
            self.rejected(title, address, Rejection.WITH_TLS)
        else:
            return True
        return False

    def _record_accepted(self, caller: CallerKey) -> None:
        now = self._ledger.clock.monotonic()
        recent = {each: at for each, at in self._recorded_at.items() if now - at < SAME_CONTACT_SECONDS}
        if caller in recent:
            return
        self._recorded_at = recent | {caller: now}
        with suppress(LedgerUnavailable), self._ledger.write() as db:
            callers.record_accepted(db, caller)
            if caller.protocol is Protocol.DICOM:
                for subject in str(caller), caller.address:
                    alarms.clear_alarm(db, Alarm.CALLER_REJECTED, subject)
