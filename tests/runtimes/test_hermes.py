import os
import shutil
from dataclasses import replace

import pytest

from fleetdeploy.diff.verdict import judge
from fleetdeploy.model.declared import Declared, Rule
from fleetdeploy.model.runtime import Profile
from fleetdeploy.model.snapshot import Section
from fleetdeploy.model.watch import RuntimeSource
from tests.runtimes.homes import PAST, Hermes, hermes_job

pytestmark = pytest.mark.slow


@pytest.fixture
def home(tmp_path):
    return Hermes(tmp_path)


def test_every_profile_is_found_and_read(home):
    home.jobs.append(hermes_job(3, "disk", schedule={"kind": "interval", "minutes": 30}, last_status="error"))
    home.save(".hermes/profiles/work")

    state = home.stored()

    assert state.runtime == "hermes"
    assert state.profiles == [
        Profile("hermes", "default", f"{home.folder}/.hermes"),
        Profile("hermes", "work", f"{home.folder}/.hermes/profiles/work"),
    ]
    (job,) = state.sections["cron", "hermes:work"].records["disk"]
    assert (job["every"], job["enabled"], job["_last_status"]) == (1800, "enabled", "error")
    assert state.sections["dependency", "hermes:work"].records == {"hermes-agent": [{"versions": ["0.19.0"]}]}
    assert state.owned_paths([]).matches(f"{state.home}/.hermes/profiles/work/memories/USER.md", False)
    assert not state.owned_paths([]).matches(f"{state.home}/.hermes/SOUL.md", False)


def test_a_days_run_state_and_finished_jobs_are_no_findings(home):
    once = {"schedule": {"kind": "once", "run_at": PAST}, "next_run_at": PAST}
    twice = {"repeat": {"times": 5, "completed": 3}, "next_run_at": PAST}
    home.jobs += [hermes_job(3, "kept", **once), hermes_job(4, "once", **once), hermes_job(5, "few", **twice)]
    home.save()
    home.write(".hermes/profiles/work/SOUL.md", "")

    with home.changing() as result:
        home.jobs[0] |= {"last_status": "error", "last_error": "CANARY", "repeat": {"completed": 4}}
        home.jobs[1] |= {"last_run_at": PAST, "fire_claim": {"by": 1}, "state": "running"}
        home.jobs[2:] = [home.jobs[2] | {"state": "completed", "enabled": False}]
        home.save()
        home.write(
            ".hermes/config.yaml", "voice:\n  speed: 2\n  api_key: 'CANARY-1'\nmodel:\n  default: m-1\n"
        )
        for profile in (".hermes", ".hermes/profiles/work"):
            for name in ("logs/a.log", "state.db-wal", "cron/output/1.md", "image_cache/a", "sessions/a"):
                home.write(f"{profile}/{name}", "CANARY")

    assert result.told() == result.told(status="review") == {}
    assert {change.key for change in result.comparison.changes if change.tolerated} == {"kept", "once", "few"}


def test_a_job_that_keeps_failing_is_lost(home):
    with home.changing() as result:
        home.jobs[0] |= {"last_status": "error", "failure_streak": 2}
        home.save()

    assert result.losses == ["digest"]


def test_a_one_shot_that_goes_before_its_time_is_lost(home):
    home.jobs.append(hermes_job(3, "once", schedule={"kind": "once", "run_at": "2999-01-02T09:00:00"}))
    home.save()

    with home.changing() as result:
        home.jobs.pop()
        home.save()

    assert result.losses == ["once"]


def test_a_deleted_store_is_lost_jobs_whatever_files_are_tolerated(home):
    home.watch = replace(home.watch, files=(f"{home.folder}/.hermes/cron",))

    with home.changing(tolerate=(Rule("file", match=".hermes/cron/jobs.json"),)) as result:
        home.remove(".hermes/cron/jobs.json")

    assert result.losses == ["digest", "pinned"]


def test_a_deleted_profile_or_home_loses_all_that_it_held(home):
    home.save(".hermes/profiles/work")

    with home.changing() as profile:
        home.remove(".hermes/profiles/work")
    with home.changing() as whole:
        home.remove(".hermes")

    assert {"digest", "hermes:profiles.work", ".hermes/profiles/work"} <= set(profile.losses)
    assert {"digest", ".hermes/.env:ROOM", ".hermes/memories/MEMORY.md"} <= set(whole.losses)


def test_a_replaced_prompt_shows_and_is_never_a_name(home):
    long = "CANARY remind me that the spare key is under the pot by the door"
    home.jobs += [
        hermes_job(3, long[:50].strip(), prompt=long),
        hermes_job(4, "CANARY hi", prompt="CANARY hi"),
    ]
    home.save()

    with home.changing() as result:
        home.jobs[0]["prompt"] = "CANARY do thing 7"
        home.jobs[1]["deliver"] = "telegram:CANARY-other"
        home.jobs[2]["prompt"] = "CANARY"
        home.save()

    assert result.told() == {
        "digest": "changed: another prompt, 17 characters",
        "pinned": "changed: deliver changed",
        "job 000000000003": "changed: another prompt, 64 -> 6 characters",
    }


def test_a_new_default_model_stops_the_unpinned_jobs_even_if_it_was_declared(home):
    with home.changing(expect=(Rule("file", match=".hermes/config.yaml"),)) as result:
        home.write(".hermes/config.yaml", "model: m-2\n")

    assert result.told() == {
        "digest": "changed: it won't run, as it pins no model and the default went from m-1 to m-2"
    }
    assert result.losses == ["digest"]


def test_a_job_that_the_scheduler_gave_up_on(home):
    with home.changing() as result:
        home.jobs[0] |= {"state": "error", "next_run_at": None}
        home.jobs[1] |= {"state": "paused", "enabled": False, "paused_reason": "CANARY"}
        home.save()

    assert result.told() == {
        "digest": "changed: the scheduler found no next run for it",
        "pinned": "changed: enabled -> disabled",
    }


def test_dropped_sections_stripped_keys_and_lost_environment_lines(home):
    plain = (home.folder / home.UNIT).read_text()
    home.write(home.UNIT, f'{plain}Environment="PATH=/opt/bin" "KEY=CANARY"\n')

    with home.changing() as result:
        home.write(".hermes/config.yaml", "model: {default: m-1}\n")
        home.write(".hermes/.env", "ROOM=CANARY-3\n")
        home.write(home.UNIT, plain)

    assert list(result.told()) == result.losses == [
        f"{home.UNIT}:Service.Environment.KEY", f"{home.UNIT}:Service.Environment.PATH",
        ".hermes/.env:BOT_TOKEN", ".hermes/config.yaml:voice.api_key", ".hermes/config.yaml:voice.speed",
    ]  # fmt: skip


def test_a_config_still_has_a_mode(home):
    with home.changing() as result:
        home.sh("chmod 666 .hermes/.env; echo '# why' >> .hermes/.env")

    assert result.told() == {".hermes/.env": "changed: mode 0644 -> 0666  (writable by all)"}


def test_skills_missing_swapped_archived_and_self_written(home):
    for name in ("gone", "swapped", "unused"):
        home.skill(f".hermes/skills/tools/{name}")
    told = {"source": "github", "identifier": "ada/swapped", "install_path": "tools/swapped"}
    home.write(".hermes/skills/.hub/lock.json", {"installed": {"swapped": told}})
    home.skill(".hermes/skills/.archive/older")

    with home.changing() as result:
        home.remove(".hermes/skills/tools/gone")
        home.write(".hermes/skills/.hub/lock.json", {"installed": {}})
        home.write(".hermes/skills/.bundled_manifest", "swapped:0123\n")
        home.write(".hermes/skills/tools/swapped/SKILL.md", "another")
        home.sh("mv .hermes/skills/tools/unused .hermes/skills/.archive/")
        home.skill(".hermes/skills/new", "own-idea")

    assert result.told("dependency") == {
        "gone": "removed: local",
        "swapped": "changed: sources github:ada/swapped -> bundled",
    }
    assert set(result.told("dependency", "review")) == {"unused", "own-idea"}


def test_a_virtualenv_of_any_name_is_found_by_its_link(home):
    shutil.rmtree(home.folder / ".hermes/hermes-agent")
    (home.folder / home.UNIT).unlink()
    code = "tools/env/lib/python3.11/site-packages/hermes_cli/__init__.py"
    home.write(code, '__version__ = "0.19.0"\n')
    home.write("tools/env/bin/hermes", "")
    (home.folder / ".local/bin").mkdir(parents=True)
    (home.folder / ".local/bin/hermes").symlink_to("../../tools/env/bin/hermes")

    with home.changing() as result:
        home.write(code, '__version__ = "0.19.1"\n')

    assert "0.19.0 -> 0.19.1" in result.told()["hermes-agent"]


def test_the_version_commit_and_plugins(home):
    home.write(".hermes/hermes-agent/.git/HEAD", "ref: refs/heads/main\n")
    home.write(".hermes/hermes-agent/.git/packed-refs", f"{'a' * 40} refs/heads/main\n")
    home.write(".hermes/plugins/soil/plugin.yaml", "name: soil\nversion: 1.10\n")

    with home.changing() as result:
        home.write(".hermes/hermes-agent/.git/refs/heads/main", "b" * 40)
        home.write(".hermes/config.yaml", "model: m-1\nplugins: {enabled: [soil]}")

    assert result.told("dependency") == {
        "hermes-agent": f"changed: commits {'a' * 12} -> {'b' * 12}",
        "soil": "changed: disabled -> enabled",
    }


@pytest.mark.parametrize("watched", [None, ".hermes", ".hermes/hermes-agent", ".hermes/hermes-agent/gateway"])
def test_an_overwritten_patch_shows_where_the_code_is_watched(home, watched):
    patched = ".hermes/hermes-agent/gateway/run.py"
    home.write(patched, "patched")
    home.watch = replace(home.watch, files=(f"{home.folder}/{watched}",) if watched else ())

    with home.changing() as result:
        home.write(patched, "stock")

    assert list(result.told()) == ([patched] if watched else [])


def test_the_gateway_goes_by_its_process_as_its_state_outlives_a_crash(home):
    state = {"gateway_state": "running", "platforms": {"telegram": {"state": "connected"}}}
    home.write(".hermes/gateway_state.json", state)
    home.write(".hermes/gateway.pid", {"pid": os.getpid()})

    with home.changing() as fault:
        home.write(".hermes/gateway_state.json", state | {"platforms": {"telegram": {"state": "fatal"}}})
    with home.changing() as crash:
        home.write(".hermes/gateway.pid", {"pid": os.getpid(), "start_time": 1})

    assert fault.told() == {"gateway": "changed: telegram is fatal"}
    assert crash.told() == {"gateway": "changed: active -> inactive"}


def test_a_gateway_stops_with_its_unit(home):
    home.write(".hermes/gateway.pid", {"pid": os.getpid()})
    before = home.snapshot()
    home.remove(".hermes/gateway.pid")
    after = home.snapshot()
    for state, active in ((before, "active"), (after, "inactive")):
        state.add(Section("service", "systemd-user", {"hermes-gateway": [{"active": active}]}))

    def statuses(*rules):
        return [change.status for change in judge(before, after, Declared(expect=rules)).changes]

    assert statuses() == ["unexpected", "unexpected"]
    assert statuses(Rule("service", match="hermes-gateway")) == ["expected", "expected"]


def test_two_possible_homes_are_not_guessed_between(home):
    home.write(f"{home.UNIT}.d/home.conf", "[Service]\nEnvironment=HERMES_HOME=%h/other\n")
    home.save("other")

    state = home.stored()
    home.watch = replace(home.watch, runtimes=(RuntimeSource("hermes", f"{home.folder}/other"),))

    assert state.profiles == []
    assert state.profile_gaps
    assert f"{home.folder}/other (by hermes-gateway) or {home.folder}/.hermes" in state.unknown[0].reason
    assert list(home.records("cron", "hermes:default")) == ["digest", "pinned"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cron/jobs.json", '{"jobs": [CANARY'),
        ("cron/jobs.json", '{"jobs": 3}'),
        ("config.yaml", "a: [CANARY"),
    ],
)
def test_what_cannot_be_read_is_unknown_and_no_loss(home, name, content):
    with home.changing() as result:
        home.write(f".hermes/{name}", content)

    assert ("cron", "hermes:default") in [(gap.kind, gap.source) for gap in result.comparison.unknown]
    assert result.losses == []
