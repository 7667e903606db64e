"""The web port behind nginx, over HTTPS. Each address of the loopback network stands for a machine."""

import ssl
from contextlib import contextmanager

import httpx
import pytest

from tests.cheap import series
from tests.front import Nginx, served
from tests.peers import certificates, encoded
from tests.web import PASSWORD, Web

CLAIM = {"X-Forwarded-For": "192.0.2.77", "X-Real-IP": "192.0.2.77", "Forwarded": "for=192.0.2.77"}


@pytest.fixture(scope="module")
def nginx(tmp_path_factory):
    tls = certificates(tmp_path_factory.mktemp("tls"))
    with Nginx(tmp_path_factory.mktemp("nginx"), tls) as nginx:
        nginx.trust = ssl.create_default_context(cafile=tls["authority"])
        yield nginx


@contextmanager
def node_behind(nginx, make_rig, proxies):
    web = Web(make_rig(web={"port": nginx.node_port, "public_url": nginx.url, "proxies": proxies}))
    web.with_session("maria")
    with served(web):
        yield web


def machine(nginx, address, url=None):
    transport = httpx.HTTPTransport(verify=nginx.trust, local_address=address)
    return httpx.Client(base_url=url or nginx.url, transport=transport, headers=CLAIM, timeout=60)


def log_in(client, password=PASSWORD):
    return client.post("/api/session", json={"name": "maria", "password": password})


def last_address(web):
    return web.get("/api/audit", actor="maria")["entries"][0]["address"]


def test_the_trail_and_the_login_limit_see_the_machine_behind_the_proxy(nginx, make_rig):
    with node_behind(nginx, make_rig, ["127.0.0.1"]) as web:
        with machine(nginx, "127.0.0.2") as forgetful:
            assert [log_in(forgetful, "wrong").status_code for _ in range(6)] == [403] * 5 + [429]
        assert last_address(web) == "127.0.0.2"
        with machine(nginx, "127.0.0.3") as other:
            assert "Secure" in log_in(other).raise_for_status().headers["Set-Cookie"]
            assert other.get("/studies").status_code == 200
        assert last_address(web) == "127.0.0.3"
        with machine(nginx, "127.0.0.4", web.rig.settings.web.url) as past_the_proxy:
            log_in(past_the_proxy).raise_for_status()
        assert last_address(web) == "127.0.0.4"


def test_without_the_setting_forwarded_headers_count_for_nothing(nginx, make_rig):
    with node_behind(nginx, make_rig, []) as web:
        for address, url in ("127.0.0.2", nginx.url), ("127.0.0.1", web.rig.settings.web.url):
            with machine(nginx, address, url) as client:
                log_in(client).raise_for_status()
            assert last_address(web) == "127.0.0.1"


def test_a_large_upload_passes_links_lead_back_through_the_proxy_and_it_logs_no_patient(nginx, make_rig):
    image, search = series()[0], "/dicom-web/studies?PatientName=Privatename*"
    image.EncapsulatedDocument = bytes(3 << 20)  # nginx would stop at 1 MB
    body = b"--b\r\nContent-Type: application/dicom\r\n\r\n" + encoded(image) + b"\r\n--b--\r\n"
    with machine(nginx, "127.0.0.2") as client:
        with node_behind(nginx, make_rig, ["127.0.0.1"]) as web:
            client.headers["Authorization"] = web.admin.headers["Authorization"]
            kind = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=b'}
            client.post("/dicom-web/studies", content=body, headers=kind).raise_for_status()
            (study,) = client.get(search).json()
            assert study["00081190"]["Value"][0].startswith(f"{nginx.url}/dicom-web/")
        assert client.get(search).status_code == 502
    assert not [each for each in nginx.folder.glob("*.log") if "Privatename" in each.read_text()]
