import pytest
from hypothesis import settings

from tests.project import Project

pytest_plugins = ["tests.hosts.fixtures"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
