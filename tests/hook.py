"""The other end of the webhook, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

TOKEN = "token-of-the-webhook"


class Hook(HTTPServer):
    """It answers with `status`, and keeps the `messages` that it takes."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.messages = 204, []
        self.settings = {"url": f"http://127.0.0.1:{self.server_port}/its-secret", "token": TOKEN}

    def news_from(self, rig):
        """Let the node tell all that it has to, none of which may name the patient."""
        while rig.node.webhook.step():
            pass
        messages, self.messages = self.messages, []
        assert "PRIVATE" not in json.dumps(messages).upper()
        return messages

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 204 and self.headers["Authorization"] == f"Bearer {TOKEN}":
            self.server.messages.append(message)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass
