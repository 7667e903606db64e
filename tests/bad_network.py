"""A node and an Orthanc in two network namespaces, with a name that is not known and a link that loses all.

`tests.lan.run` starts this module in namespaces of its own, so nothing in it can reach the real network.
"""

import json
import subprocess
import sys
from pathlib import Path

import httpx

from dicom_node.admin import connections
from dicom_node.dicom import dimse_client, http_peer, reachability
from tests.cheap import series
from tests.lan import MACHINES, SWITCH, ip, wire
from tests.needs import program
from tests.peers import Orthanc, wait_until
from tests.rig import Rig

PACS, NAME = MACHINES["left"], "pacs.hospital.test"
PATIENCE_SECONDS = 1  # in place of the product's ten, while nothing can answer


def cover(system_file, own_file, text):
    own_file.write_text(text)
    subprocess.run(["mount", "--bind", own_file, system_file], check=True)


def set_patience(seconds):
    dimse_client.CONNECT_SECONDS = reachability.PROBE_SECONDS = seconds
    http_peer.HttpPeer.client.__defaults__ = (httpx.Timeout(seconds),)


def play(folder):
    wire()
    cover("/etc/resolv.conf", folder / "resolv.conf", "nameserver 127.0.0.1\n")
    cover("/etc/hosts", folder / "hosts", "127.0.0.1 localhost\n")
    pacs = Orthanc(folder / "pacs", RemoteAccessAllowed=True)
    pacs.command[:0] = [program("ip"), "netns", "exec", "left"]
    pacs.http.base_url = f"http://{PACS}:{pacs.http_port}"
    web = {"name": "web", "url": f"http://{NAME}:{pacs.http_port}/dicom-web", "objects": ["sr"]}
    dimse = pacs.destination("dimse", host=NAME, objects=["sr"])
    rig = Rig(folder, destinations=[dimse, web], priors={"compare": False})

    def look(patience_seconds=30):
        """Let each destination be tried once, and tell what the console then shows."""
        set_patience(patience_seconds)
        for name in rig.remotes:
            rig.connect(name)
        rig.clock.now += 60
        rig.wait(0.5)
        shown = connections.connections(rig.node).destinations
        errors = [each.error.rpartition(": ")[2] for each in shown]
        return {"health": rig.health[0], "errors": errors, "study": rig.study["state"]}

    pacs.start(wait=False)
    try:
        wait_until(lambda: "Orthanc has started" in pacs.log, what=lambda: pacs.log)
        rig.send(series())
        rig.wait(1)
        facts = {"unknown name": look()}
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{PACS} {NAME}\n")
        facts["known name"] = look()

        ip(f"-n left route add blackhole {SWITCH}/32")  # the link is up, and no packet comes back
        rig.send(series())
        rig.wait(1)
        facts["lost packets"] = look(PATIENCE_SECONDS)
        ip(f"-n left route del blackhole {SWITCH}/32")
        facts["mended"] = look()
        return facts | {"reports": len(pacs.datasets(Modality="SR")), "alarms": rig.alarms}
    finally:
        pacs.kill()


if __name__ == "__main__":
    print(json.dumps(play(Path(sys.argv[1]))))
