import pytest

from tests.needs import may_skip, real_data

pytest_plugins = ["pytester"]


def _fail_if_dropped(report):
    if report.skipped and not may_skip(reason := str(report.longrepr)):
        report.outcome, report.longrepr = "failed", f"No test may be skipped in CI: {reason}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_dropped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_dropped((yield))


@pytest.fixture(scope="session")
def data():
    """The folder of real CT. CI holds only its core."""
    return real_data()


@pytest.fixture(scope="session")
def models():
    from worker.cad.networks import Models

    return Models()


@pytest.fixture(scope="session")
def lidc_0003():
    """A real validation scan: its series UID, its volume and its lungs."""
    from worker.cad.anatomy.lungs import segment_lungs
    from worker.training.data.images import read_scan

    uid, scan = read_scan(real_data("scans/LIDC-IDRI-0003"))
    return uid, scan, segment_lungs(scan)
