"""The real OHIF viewer, served on loopback in front of an Orthanc."""

import json
import os
import threading
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from tests.needs import missing

SOURCE = {
    "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
    "sourceName": "pacs",
    "configuration": {
        "name": "pacs",
        "qidoRoot": "/dicom-web",
        "wadoRoot": "/dicom-web",
        "imageRendering": "wadors",
        "thumbnailRendering": "wadors",
        "enableStudyLazyLoad": True,
        "omitQuotationForMultipartRequest": True,
    },
}
CONFIG = {
    "routerBasename": None,
    "extensions": [],
    "modes": [],
    "maxNumberOfWebWorkers": 1,
    "showLoadingIndicator": False,
    "showWarningMessageForCrossOrigin": False,
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "pacs",
    "dataSources": [SOURCE],
}
SCRIPTS = {
    "/app-config.js": f"""window.config = {json.dumps(CONFIG)};
        localStorage.shownTours = '["basicViewerTour"]';""",
    "/init-service-worker.js": "",  # the stock one loads from the internet
}


def distribution():
    folder = Path(os.environ.get("PULMONODE_OHIF", ""))
    if not (folder / "app-config.js").exists():
        missing("needs OHIF: unpack `npm pack @ohif/app@3.12.10` and set PULMONODE_OHIF to its dist folder")
    return folder


@contextmanager
def serving(folder, pacs):
    """The viewer's address."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError):
                if self.path.startswith("/dicom-web"):
                    # Orthanc drops a connection that has been idle for a second, even as a request sets out
                    # on it. OHIF never asks again for what it misses, so no connection is used twice.
                    headers = {"Accept": self.headers["Accept"], "Connection": "close"}
                    reply = client.get(self.path, headers=headers)
                    self.reply(reply.status_code, reply.headers.get("Content-Type", ""), reply.content)
                elif self.path in SCRIPTS:
                    self.reply(200, "text/javascript", SCRIPTS[self.path].encode())
                else:
                    self.path = "/" if self.path.startswith("/viewer") else self.path
                    super().do_GET()

        def reply(self, status, content_type, body):
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with (
        httpx.Client(base_url=pacs.url, timeout=120, trust_env=False) as client,
        Server(("127.0.0.1", 0), lambda *given: Handler(*given, directory=folder)) as server,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
