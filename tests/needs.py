"""What a test needs from the machine: missing, it skips for a user and fails in CI."""

import os
import shutil
import sys
from pathlib import Path

import pytest


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    """Path of a peer program."""
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=search) or missing(f"needs the program {name}")


def real_data(part=""):
    """A path in the core of the real data."""
    root = os.environ.get("PULMONODE_DATA")
    if not root or not Path(root, part).exists():
        missing(f"needs real CT: set PULMONODE_DATA to a folder that holds {part or 'the data'}")
    return Path(root, part)


def folders_at_hand(*patterns):
    """For parametrising over as much of the real data as this machine has; the core always counts."""
    root = Path(os.environ.get("PULMONODE_DATA", "no-data"))
    found = {path.relative_to(root).as_posix() for pattern in patterns for path in root.glob(pattern)}
    return sorted(found) or [patterns[0]]


def beyond_the_core(folder):
    """Passes `folder` to a test of the full data. Without that folder the test is not collected."""

    def decorate(test):
        test.__test__ = Path(os.environ.get("PULMONODE_DATA", "no-data"), folder).exists()
        return pytest.mark.parametrize("folder", [folder])(test)

    return decorate
