import pytest


@pytest.fixture(params=["host", "busybox_host"])
def any_host(request, lab, project):
    return project.ssh(lab, getattr(lab, request.param)("a"))


@pytest.fixture
def host(lab, project):
    return project.ssh(lab, lab.host("a"))
