import pytest

from tests.needs import real_data


@pytest.fixture(scope="session")
def data():
    """The folder of real CT. CI holds its core; `tests.needs.real_data` says what that means."""
    return real_data()
