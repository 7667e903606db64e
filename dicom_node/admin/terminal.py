"""The commands that ask a running node, through the socket in its data folder."""

import os
from collections.abc import Iterator
from typing import Any

import httpx

from dicom_node.admin import words
from dicom_node.admin.status import NodeStatus
from dicom_node.config.data_directory import DataDirectory
from dicom_node.config.errors import UserError
from dicom_node.config.settings import Settings


def status(settings: Settings) -> NodeStatus:
    """Ask the running node for its status."""
    return NodeStatus.model_validate(ask(settings, "GET", "/api/status"))


def invite(settings: Settings, name: str) -> str:
    """Ask the running node for a link that sets a user's password. A new name becomes an administrator."""
    users = ask(settings, "GET", "/api/users")
    if known := next((user for user in users if user["name"].lower() == name.lower()), None):
        return ask(settings, "POST", f"/api/users/{known['id']}/invitation")["link"]
    return ask(settings, "POST", "/api/users", {"name": name, "role": "administrator"})["link"]


def lines(found: NodeStatus) -> Iterator[str]:
    """Lay a status out as the lines that `pulmonode status` prints."""
    yield " ".join([f"{words.HEALTH[found.health]}.", *found.problems])
    yield ""
    yield f"{'Studies':<12}{'Count':>9}  Oldest"
    for state, each in found.studies.items():
        if each.count or state in words.UNDER_WAY:
            age = "" if each.oldest_seconds is None else words.duration(each.oldest_seconds)
            yield f"{state:<12}{each.count:>9,}  {age}".rstrip()
    yield ""
    for name, text in _parts(found):
        yield f"{name:<12}{text}"


def _parts(found: NodeStatus) -> Iterator[tuple[str, str]]:
    times = found.turnaround
    median, p95 = words.duration(times.median_seconds), words.duration(times.p95_seconds)
    studies = words.counted(times.studies, "study", "studies")
    spread = f"median {median}, 95th percentile {p95}, of {studies}" if times.studies else "nothing"
    yield "To PACS", f"{spread} in 24 hours"
    for worker in found.workers:
        silence = words.duration((found.at - worker.seen_at).total_seconds())
        doing = f"{worker.busy} of {worker.slots} busy" if worker.connected else f"silent for {silence}"
        yield "Worker", f"{worker.name}: {doing}"
    yield "Broker", f"{found.broker.description}: {found.broker.error or 'up'}"
    for each in found.destinations:
        state = each.error or words.DESTINATION_STATES[each.state]
        yield "Destination", f"{each.name}: {state}; {words.counted(each.waiting_objects, 'object')} waiting"
        if each.query_error:
            yield "Priors", f"{each.name}: {each.query_error}"
    if found.webhook and found.webhook.error:
        yield "Webhook", found.webhook.error
    yield "Disk", f"{words.size(found.disk.free_bytes)} free of {words.size(found.disk.total_bytes)}"
    for alarm in found.alarms:
        yield "Alarm", f"{alarm.title}. {alarm.text}"


def ask(settings: Settings, method: str, path: str, body: dict[str, str] | None = None) -> Any:
    """Call the API of the running node as an administrator, and return the answer. Raises `UserError`."""
    home = DataDirectory(settings.data_dir)
    try:
        if home.ledger.stat().st_uid != os.geteuid():
            raise PermissionError
        headers = {"Authorization": f"Bearer {home.command_token.read_text()}"}
        transport = httpx.HTTPTransport(uds=str(home.node_socket), verify=False)  # no TLS on a unix socket
        with httpx.Client(transport=transport, headers=headers, timeout=30, trust_env=False) as node:
            response = node.request(method, f"http://node{path}", json=body)
    except PermissionError:
        raise UserError(f"Run this as the user that owns {home.root}.") from None
    except (OSError, httpx.ConnectError):
        raise UserError(f"No node is running in {home.root}.") from None
    except httpx.HTTPError as error:
        raise UserError(f"The node in {home.root} does not answer: {error}") from None
    if not response.is_success:
        raise UserError(
            response.json()["detail"] if response.is_client_error else f"The node fails: {response.text}"
        )
    return response.json()
