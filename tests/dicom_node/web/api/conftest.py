import pytest

from tests.web import Web


@pytest.fixture
def web(rig):
    return Web(rig)
