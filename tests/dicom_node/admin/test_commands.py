"""`status`, `invite` and `backup` against a running node, and its logs as JSON."""

import json
import logging
import re

import httpx
import pytest
from typer.testing import CliRunner

from dicom_node.cli import app
from tests.cheap import series
from tests.peers import Orthanc, Service, save, storescu, wait_until
from tests.web import PASSWORD
from worker.protocol import logs


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One result waits for a PACS that is down."""
    folder = tmp_path_factory.mktemp("site")
    pacs = Orthanc(folder / "pacs")
    with Service(folder / "node", destinations=[pacs.destination(objects=["sr"])], log_format="json") as node:
        storescu(node.dicom_port, save(series(spacing_mm=10), folder / "ct"), "-R")
        node.wait_for("delivering")
        wait_until(lambda: node.rows("SELECT 1 FROM destinations, workers WHERE down_since"))
        yield node, pacs


def pulmonode(node, *words):
    return CliRunner().invoke(app, [*map(str, words), "--config", str(node.config)])


def test_status_says_what_is_wrong_and_its_exit_status_does_too(site, tmp_path):
    node, _ = site
    done = pulmonode(node, "status")
    assert (done.exit_code, done.stdout.splitlines()[0]) == (3, "Not working. Results cannot go to pacs.")
    assert re.search(r"^delivering +1 +[\d.]+ s$", done.stdout, re.MULTILINE)
    assert re.search(r"^Worker +local: 0 of 1 busy$", done.stdout, re.MULTILINE)
    assert json.loads(pulmonode(node, "status", "--json").stdout)["studies"]["delivering"]["count"] == 1
    done = pulmonode(Service(tmp_path), "status")
    assert (done.exit_code, done.stderr) == (1, f"No node is running in {tmp_path / 'data'}.\n")
    assert not (tmp_path / "data").exists()


def test_invite_makes_an_administrator_and_later_replaces_a_lost_password(site):
    node, _ = site
    with httpx.Client(base_url=node.url, trust_env=False) as browser:
        for password in "the one that was lost", PASSWORD:
            link = pulmonode(node, "invite", "admin").stdout.strip()
            form = {
                "secret": link.removeprefix(f"{node.url}/welcome#"),
                "name": "admin",
                "password": password,
            }
            assert browser.post("/api/invitation/accept", json=form).json()["role"] == "administrator"
        assert browser.post("/api/session", json={"name": "admin", "password": PASSWORD}).is_success
        assert pulmonode(node, "invite", "bad:name").stderr.startswith("name: start with a letter")
        assert len(browser.get("/api/users").json()) == 1


def test_a_backup_of_a_running_node_is_served_elsewhere_and_delivers_what_was_owed(site, tmp_path):
    node, _ = site
    assert pulmonode(node, "backup", tmp_path / "copy").stdout.startswith("Copied the ledger and 24 files")
    assert "exists" in pulmonode(node, "backup", tmp_path / "copy").stderr
    assert not [path for path in (tmp_path / "copy").rglob("*") if path.stat().st_mode & 0o077]
    other = Orthanc(tmp_path / "pacs")
    settings = {
        "data_dir": tmp_path / "copy",
        "destinations": [other.destination()],
        "worker": {"processes": 0},
    }
    with other, Service(tmp_path / "restored", **settings) as restored:
        (study,) = restored.wait_for("done")
        assert [each.StudyInstanceUID for each in other.datasets()] == [study["uid"]]


def test_every_line_that_the_node_and_its_worker_log_is_json(site):
    node, _ = site
    entries = [json.loads(line) for line in node.log.splitlines()]
    assert {"worker.tasks", "dicom_node.service"} <= {each["logger"] for each in entries}
    assert (1, "result-current") in [(each.get("study"), each.get("event")) for each in entries]
    assert not re.search("Privatename|PRIVATE-ID", node.log)


def test_a_logged_exception_is_one_line_without_its_message(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    logs.set_up(log_format="json")
    name = "Privatename"
    try:
        raise ValueError(name)
    except ValueError:
        logging.getLogger("worker").exception("two\nlines")
    (line,) = capsys.readouterr().err.splitlines()
    assert (json.loads(line)["exception"].endswith("ValueError"), name in line) == (True, False)
