"""Why another system cannot be reached, and what an administrator can do about it.

The outbox, the search for priors and `pulmonode check` all get their words from here.
"""

import errno
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum

from dicom_node.dicom.remote import Unreachable

PROBE_SECONDS = 3
_PROBE = b"HEAD / HTTP/1.0\r\n\r\n"  # a web server answers it, and a DICOM server aborts
_A_ABORT, _TLS_ALERT = b"\x07\x00", b"\x15\x03"
_NAME_MISMATCH, _ADDRESS_MISMATCH, _NOT_YET_VALID, _EXPIRED = 62, 64, 9, 10  # OpenSSL's X509_V_ERR codes


class Cause(Enum):
    """A way in which a connection fails: what is seen, and the step to take."""

    NAME_NOT_RESOLVED = "its host name is not known", "check the spelling, and this machine's DNS"
    PORT_CLOSED = "the port is closed", "check that it is running, and the port number"
    NO_ROUTE = "there is no route to it", "check the address, and that its machine is on"
    NO_ANSWER = "it does not answer", "check the address, any firewall on the way, and whether it hangs"
    NOT_DICOM = (
        "what answers is not DICOM",
        "check the port number; for a DICOMweb server, give url in place of host and port",
    )
    NOT_HTTP = (
        "it does not answer as a web server",
        "check the port number; for a DICOM port, give ae_title, host and port in place of url",
    )
    UNTRUSTED_CERTIFICATE = (
        "its certificate is not trusted",
        "set tls.authority to the certificate of the authority that issued it",
    )
    CERTIFICATE_FOR_OTHER_NAME = "its certificate is for another name", "use the name in its certificate"
    CERTIFICATE_OUT_OF_DATE = (
        "its certificate has expired or is not yet valid",
        "have it renewed, and check this machine's clock",
    )
    OUR_CERTIFICATE_REFUSED = (
        "it demands a certificate that it trusts",
        "set tls.certificate and tls.key, and have it trust their authority",
    )
    TLS_TO_PLAIN_PORT = "the port does not speak TLS", "use its TLS port, or connect without TLS"
    PLAIN_TO_TLS_PORT = "the port speaks only TLS", "add a tls section, or start url with https://"
    TLS_MISMATCH = (
        "the TLS handshake fails",
        "check that it offers TLS 1.2 or later, and trusts our certificate",
    )
    CONNECTION_DROPPED = (
        "it drops the connection",
        "check that it lists our AE title and address, and see its log",
    )
    HTTP_DROPPED = "it drops the request", "see its log, and that of any proxy on the way"
    CALLING_AE_TITLE_REJECTED = (
        "it rejects our AE title",
        "add dicom.ae_title and this machine's address to the senders that it knows",
    )
    CALLED_AE_TITLE_REJECTED = "it rejects the AE title that we call", "set ae_title to the one that it has"
    TOO_MANY_ASSOCIATIONS = "it takes no more associations just now", "if this lasts, raise its limit"
    ASSOCIATION_REJECTED = (
        "it rejects the association",
        "check ae_title, and that it lists our AE title and address",
    )
    CREDENTIALS_REFUSED = "it refuses our credentials", "check them, and what they are allowed to do"
    NOT_DICOMWEB = "no DICOMweb service is there", "check that url is the root, without /studies"
    MESSAGE_REFUSED = "it does not take the message", "check url, and see its log"
    SERVER_ERROR = "it answers with an error of its own", "see its log"

    def clause(self, detail: str = "") -> str:
        """Say what is seen and what to do, with a detail such as a status code."""
        seen, step = self.value
        return f"{seen} ({detail}); {step}" if detail else f"{seen}; {step}"


class ConnectionFailure(Unreachable):
    """A peer cannot be reached, for a known cause."""

    def __init__(self, peer: str, cause: Cause, detail: str = "") -> None:
        super().__init__(f"{peer}: {cause.clause(detail)}")
        self.cause = cause


@dataclass(frozen=True)
class Endpoint:
    """A configured address, and the protocol that we expect there."""

    host: str
    port: int
    tls: ssl.SSLContext | None
    is_http: bool


def cause_of_rejection(source: int | None, reason: int | None) -> Cause:
    """Interpret an A-ASSOCIATE-RJ (PS3.8 table 9-21)."""
    if source == 3:
        return Cause.TOO_MANY_ASSOCIATIONS
    titles = {(1, 3): Cause.CALLING_AE_TITLE_REJECTED, (1, 7): Cause.CALLED_AE_TITLE_REJECTED}
    return titles.get((source or 0, reason or 0), Cause.ASSOCIATION_REJECTED)


def cause_of_error(error: BaseException | None) -> Cause | None:
    """Interpret a socket's or TLS error, which may lie behind a library's own. None if it says too little."""
    while error and not isinstance(error, OSError | UnicodeError):
        error = error.__cause__ or error.__context__
    match error:
        case socket.gaierror() | UnicodeError():
            return Cause.NAME_NOT_RESOLVED
        case ConnectionRefusedError():
            return Cause.PORT_CLOSED
        case TimeoutError():
            return Cause.NO_ANSWER
        case ssl.SSLError():
            return _cause_of_tls_error(error)
        case OSError(errno=errno.EHOSTUNREACH | errno.ENETUNREACH | errno.EHOSTDOWN | errno.EADDRNOTAVAIL):
            return Cause.NO_ROUTE
    return None


def _cause_of_tls_error(error: ssl.SSLError) -> Cause | None:
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in (_NAME_MISMATCH, _ADDRESS_MISMATCH):
            return Cause.CERTIFICATE_FOR_OTHER_NAME
        out_of_date = error.verify_code in (_NOT_YET_VALID, _EXPIRED)
        return Cause.CERTIFICATE_OUT_OF_DATE if out_of_date else Cause.UNTRUSTED_CERTIFICATE
    code = getattr(error, "reason", None) or ""  # OpenSSL's name for it, such as TLSV1_ALERT_UNKNOWN_CA
    if "ALERT" in code:
        about_us = "CERTIFICATE" in code or code.endswith(("UNKNOWN_CA", "DECRYPT_ERROR"))
        return Cause.OUR_CERTIFICATE_REFUSED if about_us else Cause.TLS_MISMATCH
    return Cause.TLS_MISMATCH if code == "UNSUPPORTED_PROTOCOL" else None


def diagnose(endpoint: Endpoint) -> Cause:
    """Connect again, step by step, to find out why a connection failed. No patient data is sent.

    pynetdicom keeps the error to itself, and no library can tell a wrong kind of port from a broken one.
    """
    hung_up = Cause.NOT_HTTP if endpoint.is_http else Cause.CONNECTION_DROPPED
    has_connected = has_shaken_hands = False
    try:
        with _connect(endpoint) as plain:
            has_connected = True
            with (
                endpoint.tls.wrap_socket(plain, server_hostname=endpoint.host)
                if endpoint.tls
                else plain as link
            ):
                has_shaken_hands = True
                with suppress(OSError):  # it may have hung up already, after an alert that says why
                    link.sendall(_PROBE)
                answer = link.recv(5)
    except (OSError, UnicodeError) as error:
        cause = cause_of_error(error)
        if has_connected and not has_shaken_hands and cause in (None, Cause.NO_ANSWER):
            return _cause_of_failed_handshake(endpoint, cause)
        if cause:
            return cause
        answer = b""
    if not answer or answer.startswith(_TLS_ALERT):
        return Cause.PLAIN_TO_TLS_PORT if not endpoint.tls and _speaks_tls(endpoint) else hung_up
    if endpoint.is_http:
        return Cause.HTTP_DROPPED if answer == b"HTTP/" else Cause.NOT_HTTP
    return Cause.HTTP_DROPPED if answer.startswith(_A_ABORT) else Cause.NOT_DICOM


def _connect(endpoint: Endpoint) -> socket.socket:
    return socket.create_connection((endpoint.host, endpoint.port), PROBE_SECONDS)


def _cause_of_failed_handshake(endpoint: Endpoint, cause: Cause | None) -> Cause:
    """Tell a plain port from a hung one. Either may leave a TLS greeting unanswered."""
    if cause is Cause.NO_ANSWER and diagnose(Endpoint(endpoint.host, endpoint.port, None, False)) is cause:
        return cause
    return Cause.TLS_TO_PLAIN_PORT


def _speaks_tls(endpoint: Endpoint) -> bool:
    context = ssl.SSLContext(
        ssl.PROTOCOL_TLS_CLIENT
    )  # it trusts no one, so it gets no further than a certificate
    with suppress(OSError), _connect(endpoint) as plain:
        try:
            context.wrap_socket(plain, server_hostname=endpoint.host).close()
        except ssl.SSLError as error:
            return _cause_of_tls_error(error) is not None
    return False
