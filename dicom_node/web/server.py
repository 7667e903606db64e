"""Serves the web application on a socket that is already bound."""

import asyncio
import socket
import ssl
import threading
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_CONNECTIONS = 512
MAX_REQUEST_HEAD_BYTES = 1 << 19  # above the 256 kB that one read can bring
REQUEST_HEAD_SECONDS = 10  # from connecting, or from the last response, to the end of a request's headers
UNREAD_RESPONSE_SECONDS = 120
GRACE_SECONDS = 5


class WebServer:
    """Runs uvicorn in a thread of its own, from construction until `stop`."""

    def __init__(self, app: FastAPI, listener: socket.socket, tls: ssl.SSLContext | None = None) -> None:
        config = uvicorn.Config(
            app,
            http=_TimedConnection,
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


class _TimedConnection(HttpToolsProtocol):
    """An HTTP connection with limits on its idle time and on the size of a request's headers.

    uvicorn times one only between a response and the next byte. When every place is taken, the connection
    that has waited longest for a request makes room for a new one.
    """

    _head_timer: asyncio.TimerHandle | None = None  # it runs while the connection is idle
    _write_timer: asyncio.TimerHandle | None = None
    _head_bytes: int | None = None  # None outside a request's head

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) >= MAX_CONNECTIONS:
            self._evict_longest_idle()
        self._await_request()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        if self._write_timer:
            self._write_timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: Any) -> None:
        super().data_received(data)
        if self._head_bytes is not None and not self.transport.is_closing():
            self._head_bytes += len(data)
            if self._head_bytes > MAX_REQUEST_HEAD_BYTES:
                self.send_400_response("The request's headers are too large.")

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_waiting()
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.cycle.response_complete and not self.transport.is_closing():
            self._await_request()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_timer = self.loop.call_later(UNREAD_RESPONSE_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._write_timer:
            self._write_timer.cancel()

    def _await_request(self) -> None:
        # Closing, unlike aborting, still delivers the end of the last response to a slow reader.
        self._head_timer = self.loop.call_later(REQUEST_HEAD_SECONDS, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
        self._head_timer = None

    def _evict_longest_idle(self) -> None:
        ours = (each for each in self.connections if isinstance(each, _TimedConnection))
        deadlines = {each: each._head_timer.when() for each in ours if each._head_timer}
        if deadlines:
            longest_idle = min(deadlines, key=deadlines.__getitem__)
            self.connections.discard(longest_idle)
            longest_idle.transport.close()
