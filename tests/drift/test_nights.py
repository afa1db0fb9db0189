"""Night after night of real looks, without the command around them."""

import contextlib
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from fleetdeploy.deploy.history import Recording
from fleetdeploy.diff.compare import compare
from fleetdeploy.drift import history, novelty
from fleetdeploy.drift.accepting import accept
from fleetdeploy.drift.baselines import LastDrift, apply_changes
from fleetdeploy.drift.watching import Watcher
from fleetdeploy.hoststate.folder import AgentFolder
from fleetdeploy.kinds.cron import crontabs
from fleetdeploy.masking import Redactor
from fleetdeploy.model.declared import Declared, Rule
from fleetdeploy.model.snapshot import FILES, AgentState, Gap, Section
from fleetdeploy.model.watch import ConfigFile
from fleetdeploy.results.result import AgentResult, Report
from fleetdeploy.store.store import Store
from tests.diff.states import Home
from tests.runtimes.homes import FUTURE, Hermes, OpenClaw, hermes_job, openclaw_job

pytestmark = pytest.mark.slow


class Nights:
    def __init__(self, home, folder):
        self.home, self.store, self.seen_as = home, Store(folder), lambda state: state
        self.store.create()
        home.connection.open()
        folders = {"a": AgentFolder(home.connection, f"{home.folder}/records")}
        fleet = SimpleNamespace(view=SimpleNamespace(inventory=SimpleNamespace(path=folder / "inventory")))
        self.watcher = Watcher(
            SimpleNamespace(store=self.store, fleet=fleet, folders=folders, owner=SimpleNamespace(by="me"))
        )
        self.agent = SimpleNamespace(
            name="a",
            unreachable=None,
            redactor=Redactor(),
            declared=Declared(),
            watch=home.watch,
            snapshot=self._snapshot,
        )
        self.baseline()

    def _snapshot(self, **_):
        return self.seen_as(self.home.snapshot())

    def baseline(self):
        assert self.watcher.set_baseline(self.agent, AgentResult("a"))

    def drift(self):
        """Each change, with whether it is new, open or resolved."""
        self.result = result = AgentResult("a")
        now, earlier = self.watcher.compare(self.agent, result), self.watcher.baselines.last_drift("a")
        history.note(self.store, earlier.state, now, "drift")
        self.watcher.baselines.put_last_drift(LastDrift(now, novelty.mark(result, earlier.findings, now)))
        told = [*novelty.findings(result), *result.resolved]
        return sorted((each.key, each.change, each.novelty) for each in told if not isinstance(each, Gap))

    def accept(self, *patterns):
        taken = accept(self.watcher.baselines, "a", [Rule(match=each) for each in patterns], "why")
        return [each.key for each in taken.changes] if taken else []

    def clears(self):
        assert {told[2] for told in self.drift()} == {"new"}
        assert self.result.notes == []  # a source that has appeared is not newly watched
        self.accept("*")
        assert (self.drift(), self.result.unknown) == ([], [])

    @contextlib.contextmanager
    def watching(self, **changed):
        before, self.home.watch = self.home.watch, replace(self.home.watch, **changed)
        yield
        self.home.watch = before


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def nights(folder):
    home = Home(folder)
    home.sh("mkdir w v; echo 1 | tee w/a w/b v/c v/d")
    return Nights(home, folder.with_name("state"))


def test_taking_every_change_clears_any_edit_of_a_crontab():
    chance = random.Random(1)
    lines = ["MAILTO=a", "MAILTO=b", "PATH=/a", "PATH=/b", "@daily 1", "@daily 1", "@hourly 1", "nonsense"]
    lines += [f"#Ansible: {name}\n@daily {command}" for name in "xy" for command in "12"]

    def state(text):
        records = crontabs.records_of(
            text, Redactor(b"key"), {}, has_user_column=False, problem_of=lambda job: None
        )
        return AgentState("a", sections={("cron", "crontab"): Section("cron", "crontab", records)})

    for _ in range(400):
        texts = ["".join(f"{line}\n" for line in chance.choices(lines, k=chance.randrange(7))) for _ in "ab"]
        baseline, now = map(state, texts)
        apply_changes(baseline, compare(baseline, now).changes, now)
        assert compare(baseline, now).changes == [], texts


def test_a_line_that_is_repeated_is_news_each_time(nights):
    for lines, novelties in ((1, ["new"]), (2, ["new", "open"]), (1, ["open", "resolved"])):
        (nights.home.folder / "crontab").write_text("@daily job\n" * lines)
        assert [told[2] for told in nights.drift()] == novelties


def test_accept_clears_keys_packages_and_lines(nights):
    folder = nights.home.folder
    with nights.watching(configs=(ConfigFile(f"{folder}/w/c.json", "json"),), line_diffs=("w/a",)):
        nights.baseline()
        for command in (
            """echo '{"a": {}, "b": 1}' >w/c.json; echo six==1.0 >w/requirements.txt; echo 2 >>w/a""",
            """echo '{"a": {"x": 1}, "b": "1"}' >w/c.json; echo six==2.0 >w/requirements.txt""",
            "rm w/c.json w/requirements.txt w/b; ln -s a w/b",
        ):
            nights.home.sh(command)
            nights.clears()


@pytest.mark.parametrize(("runtime", "job"), [(Hermes, hermes_job), (OpenClaw, openclaw_job)])
def test_accept_clears_a_runtimes_jobs_and_skills(folder, runtime, job):
    home = runtime(folder)
    nights = Nights(home, folder.with_name("state"))
    home.jobs.append(job(3, "digest"))
    home.jobs[1] |= {"name": "renamed"}
    home.save()
    home.skill(".hermes/skills/new" if runtime is Hermes else ".openclaw/skills/new")
    nights.clears()

    home.jobs[0] |= {"last_status": "error"} if runtime is Hermes else {"state": {"lastRunStatus": "error"}}
    home.save()
    assert nights.drift() == []


def test_accept_of_a_skill_takes_the_folder_that_was_made_for_it(folder):
    home = Hermes(folder)
    home.skill(".hermes/skills/old")
    nights = Nights(home, folder.with_name("state"))
    home.skill(".hermes/skills/house/lights")
    assert nights.drift()

    assert ".hermes/skills/house" in nights.accept(".hermes/skills/house/lights")
    assert nights.drift() == []


def test_a_one_shot_job_may_finish_but_not_go_early(folder):
    home, once = Hermes(folder), {"schedule": {"kind": "once", "run_at": FUTURE}}
    home.jobs = [hermes_job(1, "deleted", **once), hermes_job(2, "finished", **once)]
    home.save()
    nights = Nights(home, folder.with_name("state"))
    del home.jobs[0]
    home.save()
    assert nights.drift() == [("deleted", "removed", "new")]

    nights.seen_as, home.jobs = lambda state: replace(state, clock=10**11), []
    home.save()

    assert nights.drift() == [("deleted", "removed", "open")]
    assert nights.accept("something else") == []
    assert nights.accept("*") == ["deleted"]


def test_what_is_now_tolerated_is_not_resolved(nights):
    nights.home.sh("echo 2 >w/a; touch w/new")
    nights.drift()
    nights.agent.declared = Declared(tolerate=(Rule(kind="file", match="w/*"),))
    nights.home.sh("echo 33 >w/a; rm w/new")

    assert nights.drift() == [("w/new", "added", "resolved")]


def test_a_changed_watch_resolves_nothing_and_forgets_nothing(nights):
    nights.home.sh("echo 2 >w/a; rm w/b")
    nights.drift()
    with nights.watching(files=(f"{nights.home.folder}/v",)):
        assert {told[2] for told in nights.drift()} == {"new"}
        assert "not resolved, but no longer watched: w/a and w/b" in nights.result.notes
        assert "the baseline has w, w/a and w/b, not watched now" in str(nights.result.not_covered)
        nights.accept("v/c")
        nights.drift()
        assert nights.result.notes == ["newly watched, so added whether old or new: v/d"]
        nights.accept("v/d")
        nights.home.sh("touch v/really-new")
        assert (len(nights.drift()), nights.result.notes) == (1, [])

    assert nights.drift() == [("w/a", "changed", "new"), ("w/b", "removed", "new")]


def test_what_cannot_be_seen_is_not_resolved_by_a_drift_nor_accepted_by_a_baseline(nights):
    def blinded(state):
        files = {key: lines for key, lines in state.files.records.items() if key != "w/b"}
        files["w/a"] = [{name: value for name, value in files["w/a"][0].items() if name != "digest"}]
        gaps = [Gap("a", "file", "denied", FILES, key) for key in ("w/a", "w/b")]
        sections = {("file", FILES): replace(state.files, records=files)}
        return replace(state, sections=sections, unknown=[*gaps, Gap("a", "cron", "denied")])

    nights.home.sh("echo '@daily job' >crontab")
    nights.baseline()
    nights.home.sh("echo 2 >w/a; rm w/b crontab")
    found = nights.drift()
    nights.seen_as = blinded
    assert nights.drift() == []
    nights.baseline()
    nights.seen_as = lambda state: state

    assert nights.drift() == found != []


def test_a_paths_story_needs_no_snapshot(nights):
    nights.home.sh("echo 22 >w/a; rm w/b; touch w/c")
    nights.drift()

    story = history.sightings(nights.store, "w/*", None)

    assert [(each.change.key, each.change.change, each.was_there_already) for each in story] == [
        ("w/a", "changed", False),
        ("w/b", "removed", False),
        ("w/c", "added", False),
    ]


def test_a_run_that_is_resumed_later_does_not_turn_a_paths_story_back(nights, monkeypatch):
    def looked(report, command, day):
        nights.home.sh(command)
        monkeypatch.setattr("fleetdeploy.deploy.history.timestamp", lambda: f"2026-01-0{day}T00:00:00Z")
        recording = Recording(nights.store, report)
        recording.add("after", nights.home.snapshot())
        recording.commit("after")
        return report.run

    run = looked(Report("phase", "go"), ":", 1)
    looked(Report("drift", ""), "echo 22 >w/a", 2)
    looked(Report("resume", "go", run=run), "echo 333 >w/a", 3)

    assert [each.change.after["size"] for each in history.sightings(nights.store, "w/a", None)] == [3, 4]
