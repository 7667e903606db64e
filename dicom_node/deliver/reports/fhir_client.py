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
# Servers differ in the status for a patient who is not found, and the patient may yet be registered.
_REJECTED = (
    "check that it has exactly one patient with this ID and birth date, and lets a client choose a "
    "resource's ID"
)


class FhirRemote(ReportRemote):
    """The client of a destination whose protocol is `fhir`."""

    def __init__(self, destination: DestinationSettings) -> None:
        self._destination = destination
        self._base = str(destination.url).rstrip("/")
        self._server = WebDestination(self._base, destination, accept=FHIR_JSON)

    def echo(self, strict: bool = False) -> str:
        """Post a transaction with nothing in it and, with `strict`, ask for the server's version of FHIR."""
        with self._server.client() as client:
            response = client.post(self._base, **self._request([]))
            said = _resource(response).get("resourceType")
            if (response.status_code, said) not in _ANSWERS_TO_NOTHING:
                raise self._failure(response)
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
        """Post one report's transaction."""
        resources = bundle.resources(report, self._destination)
        with self._server.client() as client:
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

    def _request(self, resources: list[Json]) -> Json:
        return {"json": bundle.transaction(resources, self._base), "headers": {"Content-Type": FHIR_JSON}}

    def _failure(self, response: httpx.Response) -> Unreachable:
        status = response.status_code
        if status in (401, 403):
            return ConnectionFailure(self._base, Cause.CREDENTIALS_REFUSED, f"HTTP {status}")
        if status in _STATUSES:
            return ConnectionFailure(self._base, Cause.SERVER_ERROR, f"HTTP {status}")
        return Unreachable(
            f"{self._base}: no FHIR service that takes transactions is there (HTTP {status}); "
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
