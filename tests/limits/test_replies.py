"""Whatever an agent answers or has recorded, the worst outcome is "unknown"."""

import contextlib
import json
import re
from dataclasses import replace

import pytest

from fleetdeploy.diff.verdict import judge
from fleetdeploy.errors import HostStateError
from fleetdeploy.hoststate import validation
from fleetdeploy.hoststate.entries import BackupManifest, RunOptions
from fleetdeploy.hoststate.ledger import KeyValueLog
from fleetdeploy.masking import Redactor
from fleetdeploy.model.declared import Declared
from fleetdeploy.model.watch import ConfigFile, CronSource
from fleetdeploy.remote.frames import Frames, Script
from fleetdeploy.report.registry import FORMATS, Reports
from fleetdeploy.results.result import AgentResult, Report
from fleetdeploy.snapshot.collect import collect
from fleetdeploy.store import codec
from tests.limits import mutations
from tests.runtimes.homes import Hermes

HOME = r"""
mkdir -p app/docs; cd app
echo 'rich==13.0.0' >requirements.txt
echo '{"port": 8080, "token": "planted-first"}' >settings.json
echo old >old.txt; echo one >version; ln -s version current
echo x >"docs/$(printf 'caf\303\251 \377')"
"""
CRONTAB = "MAILTO=ops@mail.example\n0 7 * * * bin/digest\n"


class Replay:
    """A link that gives the real answers again, with no shell."""

    def __init__(self, connection):
        self.connection, self.home, self.answers = connection, connection.home, {}
        for name in ("login_name", "login_ids", "sudo", "is_root"):
            setattr(self, name, getattr(connection, name))

    def acting_as(self, sudo, subject=""):
        return self

    def in_turn(self):
        return contextlib.nullcontext()

    def run_script(self, body, **options):
        if self.connection:
            self.answers[body] = self.connection.run_script(body, **options)
        frames = self.answers.get(body, Frames(problem="cut off"))
        return replace(frames, by_name=dict(frames.by_name))  # a collector may use them up


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    home = Hermes(tmp_path_factory.mktemp("home"))
    home.sh(HOME.strip())
    home.write("crontab", CRONTAB)
    home.skill(".hermes/skills/tools/tides")
    folder = home.folder
    watch = replace(
        home.watch,
        files=(f"{folder}/app",),
        cron=(CronSource("user", f"{folder}/crontab"),),
        configs=(ConfigFile(f"{folder}/app/settings.json", "json"),),
        line_diffs=("version",),
    )
    replay = Replay(home.connection)

    def look():
        return collect("a", replay, watch, Redactor(b"key"))

    state, replay.connection = look(), None
    assert look() == state
    assert not state.unknown
    return state, replay.answers, look


def assert_inert(text):
    assert not re.search(
        r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202e\ud800-\udfff]|##\[|^\s*::.*::", text, re.MULTILINE
    )


def reported(before, after):
    result = AgentResult("a")
    judge(before, after, Declared()).report_to(result, Redactor())
    reports = Reports([Report("diff", "x", [result])])
    for name in ("text", "json", "markdown", "junit", "jsonl"):
        assert_inert(FORMATS[name].for_a_log(reports, False))
    return result


def as_recorded(state):
    sections = []
    agent = codec.encode_agent(state, lambda section: sections.append(section) or len(sections) - 1)
    return json.loads(json.dumps({"agent": agent, "sections": sections}))


def read_back(content):
    state = codec.decode_agent("a", content["agent"], content["sections"].__getitem__)
    validation.check_state(state)
    return state


def test_a_damaged_answer_is_reported_and_can_be_recorded(seen, trials):
    state, answers, look = seen
    frames = [
        (each.by_name, name) for each in answers.values() for name, f in each.by_name.items() if f.output
    ]
    noticed = 0
    for random in trials(40):
        by_name, name = random.choice(frames)
        whole = by_name[name]
        by_name[name] = random.choice(
            [replace(whole, output=mutations.damaged(whole.output, random))] * 9
            + [replace(whole, status=1, errors=f"stat: .//./{mutations.FORGERY}: No")]
        )
        try:
            other = look()
        finally:
            by_name[name] = whole
        result = reported(state, read_back(as_recorded(other)))
        noticed += bool(result.changes or result.unknown)
    assert noticed > 10  # damage to what only feeds the cache changes nothing


def test_a_damaged_first_snapshot_is_refused_or_can_be_compared(seen, trials):
    state, content = seen[0], as_recorded(seen[0])
    emptied = replace(state, sections={name: replace(s, records={}) for name, s in state.sections.items()})
    places, refused = list(mutations.places(content)), 0
    for random in trials(40):
        route, value = random.choice(places)
        new = random.choice([*mutations.OF_OTHER_TYPES, *mutations.of_its_type(value)])
        try:
            damaged = read_back(mutations.replaced(content, route, new))
        except (ValueError, LookupError, TypeError, AttributeError):
            refused += 1
        else:
            reported(damaged, random.choice([state, emptied]))
    assert refused


@pytest.mark.parametrize(
    ("shape", "value"),
    [
        (BackupManifest, {"trees": ["//"]}),
        (BackupManifest, {"entries": {"relative": None}}),
        (RunOptions, {"batches": [[]]}),
        (AgentResult, {"name": "a", "started": float("inf")}),
    ],
)
def test_a_journals_value_that_we_never_write_is_damage(shape, value):
    journal = KeyValueLog("journal.jsonl", json.dumps(["key", value]).encode(), validation.check)

    with pytest.raises(HostStateError, match=r"journal\.jsonl is damaged"):
        journal.get("key", shape)


def test_damaged_framing_gives_frames_or_a_problem(trials):
    script = Script("")
    mark = re.search(rb"fd_mark=(\w+)", script.stdin)[1]
    frames = (b"\nM %s\0output\nM 0\nerrors\nM end\n" % name for name in (b"one", b"two", b"finished"))
    reply = b"".join(frames).replace(b"M", mark)
    for random in trials(500):
        parsed = script.parse(mutations.damaged(reply, random), "cut")
        assert ("finished" in parsed) != (parsed.problem == "cut")
        assert all(0 <= frame.status < 1000 for frame in parsed.by_name.values())


def test_no_name_or_output_moves_the_cursor_or_commands_a_ci_runner(project):
    home = project.local("a")
    (home / "forgery").write_text(f"::error::forged\n{mutations.FORGERY}")
    command = 'mkdir w; touch "w/$(cat forgery)" ::error::x; cat forgery | tee -a crontab; exit 1'
    project.phase({"run": command}, top="watch: {files: [.]}")

    run = project.run("phase", "go", "--apply", "--no-lint", status=1)
    (run_id,) = {each["run"] for each in project.report("log").json["runs"]}
    page = project.run("log", run_id, "--format", "html")

    assert r"\x23#[error]forged" in run.stdout
    for each in (run, page):
        assert_inert(each.stdout + each.stderr)
