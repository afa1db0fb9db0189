import platform

from tests.hosts.requirements import require_programs

SPEC = "Name: {}\nVersion: 1\nRelease: {}\nSummary: s\nLicense: MIT\n{}\n%description\nd\n%files\n"
NATIVE = platform.machine()


def test_the_real_rpms_packages_are_told_apart_by_architecture(project, host):
    require_programs("rpm", "rpmbuild")
    host.write("libc.spec", SPEC.format("libc", 1, ""))
    host.write("old.spec", SPEC.format("data", 1, "Epoch: 2\nBuildArch: noarch"))
    host.write("new.spec", SPEC.format("data", 2, "Epoch: 2\nBuildArch: noarch"))
    host.run(f"rpmbuild -bb --target {NATIVE},i686 libc.spec && rpmbuild -bb old.spec new.spec")
    host.run("rpm -i --justdb --ignorearch rpmbuild/RPMS/*/libc-* rpmbuild/RPMS/*/data-1-1.*")
    upgrade = "rpm -e --justdb libc.i686 && rpm -U --justdb rpmbuild/RPMS/*/data-1-2.*"
    project.phase({"run": upgrade}, top="watch: {environments: system}")

    changes = project.apply("--no-lint", status=1).json["changes"]

    assert [(each["key"], each["moves"][0]["before"], each["moves"][0]["after"]) for each in changes] == [
        ("data", "2:1-1", "2:1-2"),
        ("libc.i686", "1-1", None),
    ]
