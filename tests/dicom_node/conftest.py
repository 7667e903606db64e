import pytest

from tests.rig import Rig


@pytest.fixture
def make_rig(tmp_path):
    rigs = []

    def make(**settings):
        rigs.append(Rig(tmp_path / str(len(rigs)), **settings))
        return rigs[-1]

    yield make
    for each in rigs:
        each.node.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()
