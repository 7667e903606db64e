import subprocess
import sys

from benchmarks.faults import NAMESPACES
from tests.needs import missing, program
from tests.peers import ROOT


def test_every_acknowledged_study_ends_with_one_current_result_whatever_is_killed():
    for name in "Orthanc", "redis-server", "dcmdump", "ip", NAMESPACES[0]:
        program(name)
    if subprocess.run([*NAMESPACES, "true"]).returncode:
        missing("needs user namespaces")
    command = [sys.executable, "-m", "benchmarks.faults", "--studies", "24", "--real", "0"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| lost, duplicated, wrong or stuck | 0 |" in done.stdout
