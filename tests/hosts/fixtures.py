"""The pytest plugin that gives tests real hosts."""

import contextlib

import pytest

from tests.hosts.lab import Lab


@pytest.fixture
def lab(tmp_path_factory):
    with contextlib.closing(Lab(tmp_path_factory.mktemp("lab"))) as lab:
        yield lab
