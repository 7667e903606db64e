"""Serves the web application on a socket that is already bound."""

import socket
import ssl
import threading

import uvicorn
from fastapi import FastAPI

MAX_CONNECTIONS = 512
GRACE_SECONDS = 5


class WebServer:
    """Runs uvicorn in a thread of its own, from construction until `stop`."""

    def __init__(self, app: FastAPI, listener: socket.socket, tls: ssl.SSLContext | None = None) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # a search names patients in its URL
            server_header=False,
            proxy_headers=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=GRACE_SECONDS,
            ssl_context_factory=(lambda config, default: tls) if tls else None,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="web", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Take no new requests, and give the open ones time to end."""
        self._server.should_exit = True
        self._thread.join(2 * GRACE_SECONDS)
