"""The web application of a `Rig`, called in this process as someone with a role."""

from starlette.testclient import TestClient

from dicom_node.admin import accounts
from dicom_node.admin.accounts import Role
from dicom_node.web.app import create_app

PASSWORD = "a long enough password"


class Web:
    def __init__(self, rig):
        self.rig = rig
        self.app = create_app(rig.node)
        self.admin = self.with_token(Role.ADMINISTRATOR)

    def stranger(self, address="192.0.2.1"):
        scheme = self.rig.settings.web.link("/").partition(":")[0]  # a secure cookie needs https
        return TestClient(self.app, f"{scheme}://testserver", follow_redirects=False, client=(address, 50000))

    def with_token(self, role):
        with self.rig.node.ledger.write() as db:
            _, secret = accounts.add_token(db, f"{role} {len(accounts.tokens(db))}", role)
        client = self.stranger()
        client.headers["Authorization"] = f"Bearer {secret}"
        return client

    def with_session(self, name, role=Role.ADMINISTRATOR):
        """A new user, logged in by their invitation."""
        link = self.admin.post("/api/users", json={"name": name, "role": role}).json()["link"]
        client, form = self.stranger(), {"secret": link.partition("#")[2], "name": name, "password": PASSWORD}
        session = client.post("/api/invitation/accept", json=form).raise_for_status().json()
        client.headers["X-CSRF-Token"] = session["csrf_token"]
        return client

    def get(self, path, **params):
        return self.admin.get(path, params=params or None).raise_for_status().json()

    def post(self, path, **body):
        return self.admin.post(path, json=body or None).raise_for_status()
