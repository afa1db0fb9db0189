import pytest

from tests.hosts.managers import add_managers


@pytest.fixture
def host(lab):
    """One that has supervisord, runit, s6 and OpenRC, none of them running."""
    return add_managers(lab.host("a"), "supervisors")
