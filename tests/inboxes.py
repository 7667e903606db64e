"""An HL7 listener and a FHIR server on loopback, which read with libraries other than the product's."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from fhir.resources.R4B.bundle import Bundle
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.mllp import AbstractHandler, MLLPServer
from hl7apy.parser import parse_message

SYSTEM = "https://hospital.example.org/mrn"


class _Inbox:
    """`tls` is a server's context, and may be changed at any time."""

    tls = None
    daemon_threads = True

    def finish_request(self, request, address):
        with suppress(OSError), self.tls.wrap_socket(request, True) if self.tls else request as link:
            super().finish_request(link, address)

    @contextmanager
    def serving(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        try:
            yield self
        finally:
            self.shutdown()
            self.server_close()


def acknowledgement(code, control_id, *more):
    header = "MSH|^~\\&|RIS||PULMONODE||20260105||ACK^R01^ACK|1|P|2.5.1"
    return "\x0b" + "\r".join([header, f"MSA|{code}|{control_id}", *more]) + "\r\x1c\r"


class Hl7Listener(_Inbox, MLLPServer):
    """`answer(control_id)` gives the reply. `texts` holds every message that came, answered or not."""

    def __init__(self):
        listener = self

        class Handler(AbstractHandler):
            def reply(self):
                listener.texts.append(self.incoming_message)
                return listener.answer(self.incoming_message.split("|")[9])

        super().__init__("127.0.0.1", 0, {"ORU^R01^ORU_R01": (Handler,)})
        self.texts = []
        self.answer = lambda control_id: acknowledgement("AA", control_id)

    def destination(self, **more):
        return {"name": "ris", "protocol": "hl7", "host": "127.0.0.1", "port": self.server_address[1]} | more

    @property
    def messages(self):
        """Each as its segments, by name, once it has passed strict validation."""
        return [read_hl7(each) for each in self.texts]


def read_hl7(text):
    assert parse_message(text, validation_level=VALIDATION_LEVEL.STRICT).validate()
    segments = {}
    for segment in parse_message(text, find_groups=False).children:
        segments.setdefault(segment.name, []).append(segment)
    return {name: found if name == "OBX" else found[0] for name, found in segments.items()}


class FhirServer(_Inbox, ThreadingHTTPServer):
    """It runs transactions of PUTs, all or nothing, and searches `patients` by their IDs.

    `answer(status, resource)` may change the reply once the transaction has run, or give None to hang up.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _FhirHandler)
        self.patients = {"Patient/1": ("PRIVATE-ID-1", {"birthDate": "1950-02-03"})}
        self.resources, self.bundles = {}, []
        self.authorization, self.version = None, "4.0.1"
        self.answer = lambda status, resource: (status, resource)

    def destination(self, scheme="http", **more):
        url = f"{scheme}://127.0.0.1:{self.server_port}/r4"
        return {"name": "record", "protocol": "fhir", "url": url, "patient_id_system": SYSTEM} | more

    def held(self, kind):
        return [each for each in self.resources.values() if each["resourceType"] == kind]

    def run(self, body):
        Bundle.model_validate_json(body)
        bundle, changes = json.loads(body), {}
        assert bundle["type"] == "transaction"
        for entry in bundle.get("entry", ()):
            resource, request = dict(entry["resource"]), entry["request"]
            assert request == {"method": "PUT", "url": f"{resource['resourceType']}/{resource['id']}"}
            changes[request["url"]] = resource
        self.resources |= changes
        self.bundles += [bundle] if changes else []
        entries = [{"response": {"status": "200 OK"}} for _ in changes]
        return 200, {"resourceType": "Bundle", "type": "transaction-response", "entry": entries}

    def search(self, form):
        """Like some servers, it takes no heed of case."""
        (identifier,) = parse_qs(form.decode())["identifier"]
        either = re.findall(r"(?:\\.|[^\\,])+", identifier)
        values = [re.sub(r"\\(.)", r"\1", each.removeprefix(f"{SYSTEM}|")).lower() for each in either]
        found = [
            {"resourceType": "Patient", "id": key[8:], "identifier": [{"system": SYSTEM, "value": value}]}
            | more
            for key, (value, more) in self.patients.items()
            if value.lower() in values
        ]
        return 200, {"resourceType": "Bundle", "entry": [{"resource": each} for each in found]}


def outcome(code, text):
    return {"resourceType": "OperationOutcome", "issue": [{"code": code, "diagnostics": text}]}


class _FhirHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._reply((200, {"resourceType": "CapabilityStatement", "fhirVersion": self.server.version}))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/r4/Patient/_search":
            self._reply(self.server.search(body))
        elif self.path != "/r4" or self.headers["Content-Type"] != "application/fhir+json":
            self._reply((404, {}))
        elif self.headers["Authorization"] != self.server.authorization:
            self._reply((401, outcome("login", "Who are you?")))
        else:
            self._reply(self.server.answer(*self.server.run(body)))

    def _reply(self, answer):
        if answer:
            self.send_response(answer[0])
            self.end_headers()
            self.wfile.write(json.dumps(answer[1]).encode())

    def log_message(self, *arguments):
        pass
