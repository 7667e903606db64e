import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from dicom_node.config.settings import DestinationSettings, Settings
from dicom_node.deliver.outbox import connect


@pytest.fixture
def remote():
    return lambda **destination: connect(DestinationSettings(**{"name": "pacs"} | destination), Settings())


@pytest.fixture
def web_server():
    """Gives the URL of a stand-in whose `answer(request)` is a status and JSON, or None to hang up."""

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
                query = dict(parse_qsl(url.query))
                request = SimpleNamespace(method=self.command, query=query, headers=self.headers, body=body)
                if given := answer(request):
                    self.send_response(given[0])
                    self.send_header("Content-Type", "application/dicom+json")
                    self.end_headers()
                    self.wfile.write(json.dumps(given[1]).encode())

            do_POST = do_GET

            def log_message(self, *arguments):
                pass

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    with ExitStack() as stack:
        yield start
