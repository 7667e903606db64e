import pytest

from tests.peers import Orthanc
from tests.rig import Rig


@pytest.fixture(scope="session")
def shared_orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("pacs")) as pacs:
        yield pacs


@pytest.fixture
def real_pacs(shared_orthanc):
    """An empty Orthanc. It answers C-FIND, and allows no retrieval."""
    for patient in shared_orthanc.http.get("/patients").json():
        shared_orthanc.http.delete(f"/patients/{patient}").raise_for_status()
    return shared_orthanc


@pytest.fixture
def orthanc_rig(make_rig, real_pacs):
    """Makes a rig that delivers to `real_pacs` by C-STORE. Keywords go into the destination."""

    def make(ask=(), **destination):
        rig = make_rig(
            destinations=[real_pacs.destination(**{"objects": ["sr"]} | destination)], priors={"ask": ask}
        )
        rig.connect()
        return rig

    return make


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
