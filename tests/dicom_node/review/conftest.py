from types import SimpleNamespace

import pytest

from tests import marked
from tests.web import Web


@pytest.fixture
def make_site(make_rig, monkeypatch):
    """Makes a node with one analysed study, which the reader `ana` has not opened yet."""
    monkeypatch.setattr("worker.runtime.signing.segment_lungs", marked.lungs)

    def make(images=None, **settings):
        rig = make_rig(analyse=marked.analyse, **{"priors": {"compare": False}} | settings)
        images = images or marked.series()
        rig.send(images)
        rig.wait(marked.SETTLE_SECONDS)
        web = Web(rig)
        return SimpleNamespace(rig=rig, web=web, images=images, ana=marked.Reader(web, "ana"))

    return make


@pytest.fixture
def site(make_site):
    return make_site()
