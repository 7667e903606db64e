"""What the project promises of itself: pinned dependencies, no silent skips, and no stray files."""

import os
import re
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dicom_node.demo import phantom
from tests.needs import program
from tests.peers import ROOT, save


def test_the_lock_pins_every_dependency_within_its_bounds_and_names_no_host():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lock = (ROOT / "requirements.lock").read_text()
    pins = [Requirement(line) for line in lock.splitlines() if not line.startswith("#")]
    assert "://" not in lock
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for wanted in map(Requirement, group):
            same = (pin for pin in pins if pin.name == canonicalize_name(wanted.name))
            versions = [each.version for pin in same for each in pin.specifier]
            assert versions and all(each in wanted.specifier for each in versions), f"run make lock: {wanted}"


@pytest.mark.parametrize(
    ("environment", "outcomes"),
    [
        ({}, {"skipped": 4}),
        ({"CI": "true"}, {"failed": 2, "errors": 2}),
        ({"CI": "true", "CI_WITHOUT_DATA": "true"}, {"skipped": 1, "failed": 1, "errors": 2}),
    ],
)
def test_ci_drops_no_test_silently(pytester, monkeypatch, environment, outcomes):
    for name in ("CI", "CI_WITHOUT_DATA", "PULMONODE_DATA"):
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    pytester.makepyfile(
        test_module="import pytest; pytest.importorskip('absent')",
        test_needs="""
            import pytest
            from tests.needs import program, real_data
            def test_data(): real_data()
            def test_peer(): program("absent")
            @pytest.mark.skip
            def test_marked(): pass
        """,
    )
    result = pytester.runpytest("-p", "tests.conftest", "--continue-on-collection-errors")
    assert result.parseoutcomes() == outcomes


@pytest.mark.parametrize(
    ("arguments", "own_folder"),
    [(["analyze", "--out", "out"], "out"), (["demo", "--once"], "pulmonode-demo")],
)
def test_a_run_writes_only_in_its_own_folders_and_calls_no_other_machine(
    tmp_path_factory, arguments, own_folder
):
    root = tmp_path_factory.mktemp("run")  # short, for the sockets in the temporary folder
    chest = save(phantom.datasets(phantom.thorax(matrix=128, slices=112)), root / "ct")
    home, temporary, work = folders = [root / name for name in ("home", "tmp", "work")]
    for folder in folders:
        folder.mkdir()
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": home,
        "TMPDIR": temporary,
        "PYTHONPATH": ROOT,
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    traced = "openat,mkdir,mkdirat,connect,sendto"
    tracer = [program("strace"), "-f", "--seccomp-bpf", "-qqy", "-o", root / "calls", "-e", f"trace={traced}"]
    command = [*tracer, sys.executable, "-m", "dicom_node", *arguments, chest]
    subprocess.run(command, cwd=work, env=environment, check=True, capture_output=True)

    calls = (root / "calls").read_text().splitlines()
    writes = [each for each in calls if any(word in each for word in ("O_WRONLY", "O_RDWR", " mkdir"))]
    named = (re.search(r'\((?:\w+<(.*?)>, )?"(.*?)"', each) for each in writes)  # a folder, and a name in it
    paths = {work / (found[1] or "") / found[2] for found in named if found}
    own = (work / own_folder, temporary, "/dev", "/proc")
    assert any(path.is_relative_to(own[0]) for path in paths)
    assert {path for path in paths if not any(map(path.is_relative_to, own))} == set()
    this_machine = re.compile(r'"(127\.0\.0\.1|0\.0\.0\.0|::1?)"')  # getaddrinfo tries the wildcards
    assert [each for each in calls if "AF_INET" in each and not this_machine.search(each)] == []
    assert [path.name for folder in folders for path in folder.iterdir()] == [own_folder]
