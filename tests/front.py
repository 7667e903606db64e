"""What a hospital puts in front of the console, on loopback: an OpenID provider, and nginx."""

import json
import os
import socket
from contextlib import contextmanager
from pathlib import Path

from dicom_node.web.server import WebServer
from tests.needs import missing, program
from tests.peers import ROOT, Program, free_port

GROUPS = {"administrator": ["pacs-team"], "reader": ["radiologists"], "read_only": ["wards"]}


class OpenIdProvider(Program):
    """oidc-provider over HTTPS, with one client: the node at `node_url`."""

    def __init__(self, folder, tls, node_url, claims_in_id_token=False):
        if not Path(os.environ.get("PULMONODE_OIDC_PROVIDER", ""), "node_modules/oidc-provider").exists():
            missing("needs PULMONODE_OIDC_PROVIDER, a folder in which npm has installed oidc-provider 8")
        port = free_port()
        super().__init__(folder, [program("node"), ROOT / "tests/openid_provider.mjs"], [port])
        self.issuer, self.people = f"https://127.0.0.1:{port}", {}
        client = {"client_id": "pulmonode", "client_secret": "secret+of/the:tests"}
        trust = {"authority": tls["authority"]}
        self.sign_on = client | {"issuer": self.issuer, "groups": GROUPS, "tls": trust}
        client["redirect_uris"] = [f"{node_url}/sign-on/return"]
        settings = {
            "issuer": self.issuer,
            "client": client,
            "tls": tls,
            "claimsInIdToken": claims_in_id_token,
        }
        (self.folder / "settings.json").write_text(json.dumps(settings, default=str))

    def enrol(self, subject, *groups, **claims):
        self.people[subject] = {"preferred_username": subject, "groups": groups} | claims
        (self.folder / "people.json").write_text(json.dumps(self.people))


class Nginx(Program):
    """With the configuration that we ship, but for its ports and certificate."""

    def __init__(self, folder, tls):
        port, self.node_port = free_port(), free_port()
        super().__init__(folder, [program("nginx"), "-p", folder, "-e", "stderr", "-c", "nginx.conf"], [port])
        self.url = f"https://127.0.0.1:{port}"
        site = (ROOT / "deploy/nginx/pulmonode.conf").read_text()
        for shipped, ours in {
            "127.0.0.1:8104": f"127.0.0.1:{self.node_port}",
            "listen 443": f"listen 127.0.0.1:{port}",
            "/etc/pulmonode/web.pem": tls["certificate"],
            "/etc/pulmonode/web.key": tls["key"],
        }.items():
            assert shipped in site
            site = site.replace(shipped, str(ours))
        paths = (f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        main = "daemon off; master_process off; pid nginx.pid; events {}"
        (self.folder / "nginx.conf").write_text(
            f"{main} http {{ access_log access.log; {' '.join(paths)}\n{site}}}"
        )


@contextmanager
def served(web):
    """The application of a `Web`, on its node's web port."""
    with socket.create_server(("127.0.0.1", web.rig.settings.web.port)) as listener:
        server = WebServer(web.app, listener)
        try:
            yield
        finally:
            server.stop()
