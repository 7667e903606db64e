"""What a test needs from the machine: missing, it skips for a user and fails in CI."""

import os
import shutil
import sys
from pathlib import Path

import pytest

NO_DATA = "needs real CT"


def missing(reason):
    pytest.skip(reason)


def may_skip(reason):
    """In CI nothing may, except for want of real CT in a run that has said that it has none."""
    return not os.environ.get("CI") or (NO_DATA in reason and bool(os.environ.get("CI_WITHOUT_DATA")))


def program(name):
    """Path of a peer program."""
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=search) or missing(f"needs the program {name}")


def real_data(part=""):
    """A path in the core of the real data."""
    root = os.environ.get("PULMONODE_DATA")
    if not root or not Path(root, part).exists():
        missing(f"{NO_DATA}: set PULMONODE_DATA to a folder that holds {part or 'the data'}")
    return Path(root, part)
