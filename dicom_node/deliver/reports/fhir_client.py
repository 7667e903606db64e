"""A destination that takes reports as FHIR R4 transactions."""

import re
from contextlib import suppress

import httpx

from dicom_node.config.settings import DestinationSettings
from dicom_node.deliver.reports import bundle
from dicom_node.deliver.reports.report import Json, Report, ReportRemote
from dicom_node.dicom.reachability import Cause, ConnectionFailure
from dicom_node.dicom.remote import Answer, Receipt, Unreachable
from dicom_node.dicom.web_destination import NoAnswer, WebDestination
from dicom_node.ledger.messages import ReportStatus
from worker.intake.patient import Identity

FHIR_JSON = "application/fhir+json"

_STATUSES = {
    408: Answer.BUSY,
    413: Answer.REFUSED,
    429: Answer.BUSY,
    500: Answer.FAILED,
    502: Answer.UNANSWERED,  # a proxy may have passed it on
    503: Answer.BUSY,
    504: Answer.UNANSWERED,
}
# Some servers find fault with an empty transaction, but only once they have let us in.
_ANSWERS_TO_NOTHING = ((200, "Bundle"), (400, "OperationOutcome"), (422, "OperationOutcome"))
_REJECTED = "see its log, and check that it lets a client choose a resource's ID"
_NOBODY = Identity("pulmonode-connection-test", "", "", "", "", "")


class _NoPatient(Exception):
    """The server has no one patient whom a report is surely about. The message says why."""


class FhirRemote(ReportRemote):
    """The client of a destination whose protocol is `fhir`."""

    def __init__(self, destination: DestinationSettings) -> None:
        self._destination = destination
        self._base = str(destination.url).rstrip("/")
        self._server = WebDestination(self._base, destination, accept=FHIR_JSON)

    def echo(self, strict: bool = False) -> str:
        """Post an empty transaction, search for no one and, with `strict`, ask for the version of FHIR."""
        with self._server.client() as client:
            response = client.post(self._base, **self._request([]))
            said = _resource(response).get("resourceType")
            if (response.status_code, said) not in _ANSWERS_TO_NOTHING:
                raise self._failure(response)
            with suppress(_NoPatient):
                self._find_patient(client, _NOBODY)
            version = _resource(client.get(f"{self._base}/metadata")).get("fhirVersion") if strict else None
        if re.fullmatch(r"[0-35-9]\.[0-9.]{1,8}", str(version)):
            raise Unreachable(f"{self._base}: it speaks FHIR {version}; give the url of its R4 service")
        return f"{self._base} answers FHIR transactions"

    def objection(self, report: Report) -> str | None:
        """Also object to an ID from another issuer, which may be someone else's in this server."""
        if report.status is ReportStatus.MISIDENTIFIED:
            return None  # it names no patient
        issuer = report.patient.issuer.casefold()
        if issuer and issuer != (self._destination.issuer or "").casefold():
            return "the patient ID's issuer is not the destination's; if it is this site's own, set issuer"
        return super().objection(report)

    def send(self, report: Report) -> Receipt:
        """Find the report's patient, and post its transaction. One that takes back can do without."""
        with self._server.client() as client:
            patient = None
            try:
                if report.status is not ReportStatus.MISIDENTIFIED:
                    patient = self._find_patient(client, report.patient)
            except _NoPatient as error:
                if not report.status.takes_back:
                    return Receipt(Answer.FAILED, str(error))  # the patient may yet be registered
            resources = bundle.resources(report, patient)
            try:
                response = self._server.post_once(client, self._base, **self._request(resources))
            except NoAnswer as error:
                return Receipt(Answer.UNANSWERED, str(error))
        status, answer = response.status_code, _resource(response)
        if status in _STATUSES:
            return Receipt(_STATUSES[status], f"HTTP {status}")
        if response.is_success and (answer or status != 200):
            if _successes(answer) == len(resources):
                return Receipt(Answer.STORED)
            return Receipt(
                Answer.UNANSWERED, f"it does not confirm each resource (HTTP {status}); see its log"
            )
        if status not in (401, 403) and answer.get("resourceType") == "OperationOutcome":
            return Receipt(
                Answer.FAILED, f"it rejects the report (HTTP {status}{_issue(answer)}); {_REJECTED}"
            )
        raise self._failure(response)

    def _find_patient(self, client: httpx.Client, patient: Identity) -> str:
        """Return the ID of the one Patient with these details, or raise `_NoPatient`.

        The matches are checked here, as a server may ignore case or a parameter. A conditional reference
        would save the request, but some servers store one unresolved and report success.
        """
        wanted = {"system": self._destination.patient_id_system or "", "value": patient.patient_id}
        token = "|".join(re.sub(r"([\\|,$])", r"\\\1", part) for part in wanted.values())
        response = client.post(f"{self._base}/Patient/_search", data={"identifier": token})  # not in a URL
        if not response.is_success or (answer := _resource(response)).get("resourceType") != "Bundle":
            raise self._failure(response, "searches for patients")
        found = [
            each
            for each in (entry.get("resource", {}) for entry in answer.get("entry", ()))
            if each.get("resourceType") == "Patient"
            and each.get("active", True)
            and any(wanted.items() <= known.items() for known in each.get("identifier", ()))
        ]
        if not found:
            raise _NoPatient("it has no active patient with this ID; if it should, check patient_id_system")
        if found[1:]:
            raise _NoPatient("it has several patients with this ID; have them merged")
        if patient.birth_date and not patient.birth_date.startswith(
            found[0].get("birthDate", "").replace("-", "")
        ):
            raise _NoPatient("its patient with this ID has another birth date; have the wrong one corrected")
        return found[0]["id"]

    def _request(self, resources: list[Json]) -> Json:
        return {"json": bundle.transaction(resources, self._base), "headers": {"Content-Type": FHIR_JSON}}

    def _failure(self, response: httpx.Response, request: str = "transactions") -> Unreachable:
        status = response.status_code
        if status in (401, 403):
            return ConnectionFailure(self._base, Cause.CREDENTIALS_REFUSED, f"HTTP {status}")
        if status in _STATUSES:
            return ConnectionFailure(self._base, Cause.SERVER_ERROR, f"HTTP {status}")
        return Unreachable(
            f"{self._base}: no FHIR service that takes {request} is there (HTTP {status}); "
            "check that url is its base"
        )


def _resource(response: httpx.Response) -> Json:
    """Return the resource in a response, or nothing if it holds none."""
    with suppress(ValueError):
        if isinstance(body := response.json(), dict) and "resourceType" in body:
            return body
    return {}


def _successes(answer: Json) -> int:
    with suppress(LookupError, TypeError):
        return sum(str(each["response"]["status"]).startswith("2") for each in answer["entry"])
    return 0


def _issue(outcome: Json) -> str:
    """Give the code of the first issue. Its words may name the patient."""
    with suppress(LookupError, TypeError):
        if re.fullmatch("[a-z-]{1,24}", code := outcome["issue"][0]["code"]):
            return f", {code}"
    return ""
