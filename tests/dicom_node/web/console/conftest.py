import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from dicom_node.admin.accounts import Role
from dicom_node.deliver.outbox import connect_any
from dicom_node.ledger import study_lists
from dicom_node.schedule import actions
from dicom_node.web.server import WebServer
from tests import cheap, console
from tests.browser import chromium
from tests.peers import free_port
from tests.rig import WORKER, Pacs, Rig
from tests.web import Web


class Clinic:
    """A rig whose console is served, and a browser. The tests of a module share them, and each empties it."""

    def __init__(self, folder, browser):
        self.browser = browser
        self.rig = Rig(folder, web={"port": free_port()}, dicom={"port": free_port()})
        self._defaults = self.rig.settings
        self._cookies = {}
        self._serve()

    def _serve(self):
        self.web = Web(self.rig)
        self._server = WebServer(
            self.web.app, socket.create_server(("127.0.0.1", self.rig.settings.web.port))
        )

    def close(self):
        self._server.stop()
        self.rig.node.close()

    def empty(self):
        with self.rig.node.ledger.write() as db:
            for study in study_lists.every_study(db):
                actions.delete(db, study, self.rig.settings.timing)
            for table in "alarms", "callers", "refusals", "switches", "destinations":
                db.run(f"DELETE FROM {table}")
            for name in self.rig.node.outboxes:
                db.insert("destinations", name=name)
        self.rig.working = True
        self.rig.analyse = cheap.analyse
        self.configure(seconds=61)  # until the next probe

    def configure(self, seconds=1, **sections):
        """Give the node empty destinations, and restart it if these settings are not those that it has."""
        rig = self.rig
        settings = rig.settings.model_validate(self._defaults.model_dump(exclude_unset=True) | sections)
        rig.remotes = {
            each.name: connect_any(each, settings) if each.takes_messages else Pacs()
            for each in settings.destinations
        }
        rig.pacs = rig.remotes.get("pacs")
        if settings != rig.settings:
            self._server.stop()
            rig.settings = settings
            rig.restart()
            self._serve()
        for name, remote in rig.remotes.items():
            rig.node.outboxes[name].remote = remote
        self.wait(seconds)

    def wait(self, seconds):
        """Let the node's time pass, with a broker and a worker."""
        with ThreadPoolExecutor() as elsewhere:  # the HL7 client cannot run beside Playwright's event loop
            elsewhere.submit(self.rig.wait, seconds).result()
        self.rig.node.dispatcher.broker_error = None
        self.rig.node.leases.announce(WORKER)

    def log_in(self, page, role=Role.ADMINISTRATOR):
        if role not in self._cookies:
            self._cookies[role] = dict(self.web.with_session(role, role).cookies)
        url = self.rig.settings.web.url
        page.context.add_cookies(
            [{"name": name, "value": value, "url": url} for name, value in self._cookies[role].items()]
        )


@pytest.fixture(scope="module")
def shared_clinic(tmp_path_factory):
    with chromium() as browser:
        yield (clinic := Clinic(tmp_path_factory.mktemp("clinic"), browser))
        clinic.close()


@pytest.fixture
def clinic(shared_clinic):
    shared_clinic.empty()
    return shared_clinic


@pytest.fixture(scope="module", params=console.SCREENS)
def window(request, shared_clinic):
    """On a desktop and on a phone, fourteen hours ahead of UTC. A new page would double each test's time."""
    context = console.SCREENS[request.param] | {"timezone_id": "Pacific/Kiritimati"}
    url = shared_clinic.rig.settings.web.url
    with console.visit(shared_clinic.browser, url, permissions=["clipboard-read"], **context) as page:
        yield page


@pytest.fixture
def page(window, clinic):
    clinic.log_in(window)
    yield window
    window.goto("about:blank")
