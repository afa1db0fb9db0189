"""Time and memory that must not grow too fast."""

import json

import pytest

from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.cron import updating
from fleetdeploy.lint import cleared
from fleetdeploy.lint.hits import Text
from fleetdeploy.model.finding import LintSource
from fleetdeploy.model.snapshot import Section
from fleetdeploy.store.store import Store


def test_accepting_jobs_looks_at_each_a_few_times(monkeypatch):
    old, new = (
        {f"job{number}": [{"_digest": str(number), "schedule": schedule}] for number in range(500)}
        for schedule in ("0 1 * * *", "0 2 * * *")
    )
    changes = [Change("a", "cron", "changed", key, "crontab", old[key][0], new[key][0]) for key in old]
    looks = []

    class Counted(dict):
        def __iter__(self):
            looks.append(len(self))
            return super().__iter__()

        def items(self):
            looks.append(len(self))
            return super().items()

    records = Counted(old)
    updating.update_jobs(records, changes, Section("cron", "crontab", new), lambda _, change: change.after)

    assert records == new
    assert sum(looks) <= 3 * len(old)


@pytest.mark.parametrize("how", ["lookup", "password"])
def test_a_command_that_prints_without_end_is_stopped(project, how):
    project.local("a")
    project.phase(
        {"copy": {"content": "{{ lookup('pipe', 'yes') }}" if how == "lookup" else "", "dest": "a"}}
    )
    options = ["--sudo-pass-command", "yes"] if how == "password" else []

    run = project.run("phase", "go", "--no-lint", *options, status=2)

    assert "printed more than 64,000 bytes" in run.stderr


def test_size_hides_nothing_that_a_copy_ships(project):
    project.local("a")
    project.local("b")
    filler = ("." * 99 + "\n") * 45_000
    project.write("templates/long.sh", f"{filler}# fine\n{filler}echo {{{{ agent.name }}}}\ncd /home/maria\n")
    project.write("templates/weights", "\1\2\3" * (2 << 20) + "\nghp_" + "Zq7Lm2Xw9Rt4" * 3)
    project.phase(*({"copy": {"src": name, "dest": name}} for name in ("long.sh", "weights")))

    report = json.loads(project.run("lint", "--format", "json", "templates", status=1).stdout)

    assert [(each["path"], each["line"], each["column"], each["rule"]) for each in report["findings"]] == [
        ("templates/long.sh", 90_002, 6, "template-copied"),
        ("templates/long.sh", 90_003, 4, "home-path"),
        ("templates/weights", 2, 1, "literal-token"),
    ]


def test_lint_examines_again_only_what_has_changed_or_had_a_finding(tmp_path, monkeypatch):
    examined, search = [], cleared.literal_hits
    monkeypatch.setattr(cleared, "literal_hits", lambda texts: examined.append(len(texts)) or search(texts))

    def found_in(*contents):
        texts = [
            Text(LintSource(f"{number}.sh", each)) for number, each in enumerate([*contents, *[b"ls"] * 200])
        ]
        return [hit.text.source.path for hit in cleared.remembered_hits(texts, store)]

    with Store(tmp_path / "state") as store:
        store.create()
        assert found_in(b"ls /home/ann/notes", b"ls") == ["0.sh"]
        assert found_in(b"ls /home/ann/notes", b"ls /home/bob/notes") == ["0.sh", "1.sh"]
        monkeypatch.setattr(cleared.semgrep, "version", lambda: b"another")
        assert found_in(b"ls", b"ls") == []
    assert examined == [202, 2, 202]
