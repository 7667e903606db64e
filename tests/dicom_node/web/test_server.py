"""Connections that ask for nothing, or never finish, must not use up the web port."""

import asyncio
import resource
import socket
from contextlib import ExitStack

import httpx
import pytest
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse

from dicom_node.runtime.ports import listen
from dicom_node.web import bodies, server
from tests.peers import wait_until


@pytest.fixture
def ended():
    return []


@pytest.fixture
def port(ended):
    app = FastAPI()
    app.add_middleware(bodies.BodyLimit)

    @app.post("/")
    async def read(request: Request):
        return len(await request.body())

    @app.get("/endless")
    def endless():
        async def body():
            try:
                while True:
                    yield bytes(1 << 16)
                    await asyncio.sleep(0)
            finally:
                ended.append(True)

        return StreamingResponse(body())

    with listen("127.0.0.1", 0) as listener:
        running = server.WebServer(app, listener)
        yield listener.getsockname()[1]
        running.stop()


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=30)


def test_more_idle_connections_than_there_are_places_shut_no_one_out(port, monkeypatch):
    monkeypatch.setattr(server, "REQUEST_HEAD_SECONDS", 600)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with ExitStack() as stack:
        idle = [stack.enter_context(connect(port)) for _ in range(515)]
        assert httpx.post(f"http://127.0.0.1:{port}", content=b"abc", timeout=30, trust_env=False).json() == 3
        assert idle[0].recv(1) == b""


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"GET / HTTP/1.1\r\nHo",
        b"GET / HTTP/1.1\r\nHost: a\r\n\r\nGET / HT",
        b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nhalf",
        b"POST /absent HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nhalf",
    ],
    ids=["nothing", "headers", "second request", "body", "refused body"],
)
def test_an_unfinished_request_times_out(port, monkeypatch, sent):
    monkeypatch.setattr(server, "REQUEST_HEAD_SECONDS", 0.2)
    monkeypatch.setattr(bodies, "SMALL_BODY_SECONDS", 0.2)
    with connect(port) as connection:
        connection.sendall(sent)
        assert b" 200 " not in connection.makefile("rb").read()


def test_headers_without_end_are_cut_off(port, monkeypatch):
    monkeypatch.setattr(server, "REQUEST_HEAD_SECONDS", 600)
    with connect(port) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET / HTTP/1.1\r\nHost: " + b"a" * (64 << 20))


def test_a_response_that_no_one_reads_is_given_up(port, ended, monkeypatch):
    monkeypatch.setattr(server, "UNREAD_RESPONSE_SECONDS", 0.2)
    with connect(port) as connection:
        connection.sendall(b"GET /endless HTTP/1.1\r\nHost: a\r\n\r\n")
        assert wait_until(lambda: ended, 30)
