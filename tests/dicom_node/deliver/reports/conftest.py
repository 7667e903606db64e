import pytest

from dicom_node.deliver.outbox import connect_any
from tests.inboxes import FhirServer, Hl7Listener


@pytest.fixture
def ris():
    with Hl7Listener().serving() as listener:
        yield listener


@pytest.fixture
def record():
    with FhirServer().serving() as server:
        yield server


@pytest.fixture
def sending_to(make_rig):
    """Makes a rig with real clients for these destinations."""

    def make(*destinations, **more):
        rig = make_rig(destinations=destinations, **more)
        for each in rig.settings.destinations:
            if each.takes_messages:
                rig.remotes[each.name] = rig.node.outboxes[each.name].remote = connect_any(each, rig.settings)
        return rig

    return make
