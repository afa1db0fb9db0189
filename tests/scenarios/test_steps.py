"""Each step, on real hosts."""

import os
import random

import pytest

from tests.hosts.host import wait_until


def mode(host, path):
    return host.run(f"stat -c %a {path}").strip()


def test_every_step_lands_and_a_second_run_changes_nothing(project, any_host):
    binary = random.Random(1).randbytes(300_000)
    project.write("templates/site/bin/go", "#!/bin/sh\n", 0o755)
    project.write("templates/site/blob", binary)
    project.write("templates/site/it's $(odd)\n", "")
    (project.folder / "templates/site/empty").mkdir()
    (project.folder / "templates/site/link").symlink_to("blob")
    project.write("templates/greet.j2", "hello {{ agent.name }} ${#list[@]} {# gone #}\n")
    any_host.run("mkdir -p old/deep; touch old/deep/file")
    project.phase(
        {"template": {"src": "greet.j2", "dest": "~/new/deep/greet", "mode": "640"}},
        {"copy": {"src": "site", "dest": "$HOME/www"}},
        {"symlink": {"dest": "current", "target": "www"}},
        {"remove": "old"},
        {"cron": {"name": "beat", "schedule": "*/5 * * * *", "command": "echo 'é' $(date +\\%F) \\\\"}},
        top="watch: {files: '~', ignore: .ssh}",
    )

    plan = project.report("phase", "go")
    first, second = project.apply(), project.apply()

    assert plan.steps() == first.steps() == [("changed",)] * 5
    assert set(first.changes("status")) == {("expected",)}
    assert (second.changes(), second.steps()) == ([], [("unchanged",)] * 5)
    assert any_host.run("cat new/deep/greet") == "hello a ${#list[@]} \n"
    assert (mode(any_host, "new/deep/greet"), mode(any_host, "www/bin/go"), mode(any_host, "www/blob")) == (
        "640",
        "755",
        "644",
    )
    assert any_host.path("www/blob").read_bytes() == binary
    assert sorted(os.listdir(any_host.path("www"))) == ["bin", "blob", "empty", "it's $(odd)\n", "link"]
    assert any_host.run("readlink current; readlink www/link") == "www\nblob\n"
    assert not any_host.path("old").exists()
    assert "*/5 * * * * echo 'é' $(date +\\%F) \\\\\n" in any_host.run("crontab -l")


def test_a_large_folder_lands_whole(project, host):
    for number in range(250):
        project.write(f"templates/many/{number % 7}/{number}", str(number))
    project.phase({"copy": {"src": "many", "dest": "many"}})

    assert len(project.apply().changes()) == 258
    assert host.run("cat many/4/249; find many -name '.fleetdeploy*'") == "249"


def test_an_existing_file_keeps_its_mode_and_owner_unless_told(project, lab):
    host = project.ssh(lab, lab.host("a"), user="root", home="/home/deploy")
    host.run("echo old | tee kept given same; chmod 750 kept given")
    project.phase(
        {"copy": {"content": "new", "dest": "kept"}},
        {"copy": {"content": "new", "dest": "given", "mode": "4755", "owner": "root", "group": "0"}},
        {"copy": {"content": "old\n", "dest": "same", "group": "root"}},
        {"copy": {"content": "A=1", "dest": ".env", "owner": "deploy"}},
    )

    project.apply()

    assert host.run("stat -c '%a %U %G' kept given same .env").splitlines() == [
        "750 deploy deploy", "4755 root root", "644 deploy root", "600 deploy root",
    ]  # fmt: skip
    assert project.apply().steps() == [("unchanged",)] * 4


def test_an_owner_that_this_login_cannot_give_fails_and_leaves_nothing(project, host):
    project.phase({"copy": {"content": "x", "dest": "file", "owner": "root"}}, top="watch: {files: '~'}")

    run = project.apply(status=1)

    assert "may not give a file to root" in run.json["steps"][0]["detail"]
    assert run.changes() == []


def test_a_full_disk_leaves_the_old_file_whole(project, any_host):
    any_host.mount_tmpfs("small")
    any_host.write("small/file", "old")
    project.write("templates/big", bytes(3_000_000))
    project.phase({"copy": {"src": "big", "dest": "small/file"}})

    run = project.apply(status=1)

    assert "No space left" in run.json["steps"][0]["detail"]
    assert any_host.run("ls -A small; cat small/file") == "file\nold"


@pytest.mark.first_case
def test_validate_must_accept_the_staged_file(project, any_host):
    any_host.write("it's/script.sh", "old")
    step = {"dest": "it's/script.sh", "validate": "sh -n %s"}
    project.phase({"copy": {"content": "if then\n", **step}})
    rejected = project.apply(status=1).json["steps"][0]
    assert any_host.run("cd it*; ls -A; cat script.sh") == "script.sh\nold"
    project.phase({"copy": {"content": "true\n", **step}})

    project.apply()

    assert "`validate` rejected it's/script.sh" in rejected["detail"]
    assert "yntax error" in rejected["output"]
    assert any_host.run("cd it*; ls -A; cat script.sh") == "script.sh\ntrue\n"


def test_if_absent_seeds_a_file_once(project, host):
    project.phase({"copy": {"content": "seed", "dest": "MEMORY.md", "if_absent": True}})
    assert project.apply().changes() == [("file", "added", "MEMORY.md", "expected")]
    host.write("MEMORY.md", "grown")

    assert project.apply().changes() == []
    assert host.run("cat MEMORY.md") == "grown"


@pytest.mark.first_case
def test_a_symlink_destination_is_refused_unless_followed_or_replaced(project, any_host):
    any_host.run("mkdir real folder; echo old > real/file; ln -s real/file link; ln -s folder to-folder")
    watch = "watch: {files: [real, folder]}"
    project.phase({"copy": {"content": "new", "dest": "link"}}, top=watch)
    assert "`follow: true`" in project.report("phase", "go", status=1).json["steps"][0]["detail"]
    assert project.apply(status=1).changes() == []
    project.phase(
        {"copy": {"content": "new", "dest": "link", "follow": True}},
        {"copy": {"content": "mine", "dest": "to-folder", "replace": True}},
        top=watch,
    )

    run = project.apply()

    assert run.changes("key") == [("link",), ("real/file",), ("to-folder",)]
    assert any_host.run("readlink link; cat real/file to-folder; ls folder") == "real/file\nnewmine"
    assert project.apply().changes() == []


def test_a_link_to_a_folder_is_repointed_and_not_entered(project, any_host):
    any_host.run("mkdir one two; ln -s one current")
    project.phase({"symlink": {"dest": "current", "target": "~/two"}})

    project.apply()

    assert any_host.run("readlink current; ls -A one") == f"{any_host.home}/two\n"


def test_a_file_watched_under_two_names_is_declared_under_both(project, host):
    host.run("mkdir -p releases/2; ln -s releases/2 current")
    project.phase(
        {"copy": {"content": "x", "dest": "current/conf/app"}}, top="watch: {files: [current, releases]}"
    )

    assert len(project.apply().changes()) == 4


@pytest.mark.first_case
def test_cron_keeps_every_other_byte_and_adopts_an_identical_job(project, any_host):
    other = "# caf\udce9   \n\nMAILTO = 'x'\n15\t3 * * *   keep   me  # note\n"
    any_host.run("crontab -", stdin=other + "0  7 * * *  ~/bin/digest\n")
    job = {"name": "digest", "schedule": "0 7 * * *", "command": "~/bin/digest"}
    project.phase({"cron": job})
    assert project.apply().changes() == []
    assert any_host.run("crontab -l").count("~/bin/digest") == 1
    project.phase({"cron": job | {"schedule": "0 8 * * *"}})
    assert project.apply().changes() == [("cron", "changed", "digest", "expected")]
    project.phase({"cron": {"name": "digest", "state": "absent"}})

    assert project.apply().changes() == [("cron", "removed", "digest", "expected")]
    assert any_host.run("crontab -l") == other


def test_a_declared_home_is_the_home_of_commands_and_jobs(project, lab):
    host = project.ssh(lab, lab.host("a"), home="/tmp/config")
    host.run("mkdir /tmp/config")
    project.phase(
        {"run": 'echo "$PWD" ~ "$HOME" > where'},
        {"cron": {"name": "job", "schedule": "@daily", "command": "echo ~"}},
    )

    project.apply()

    assert host.run("cat /tmp/config/where") == "/tmp/config /tmp/config /tmp/config\n"
    assert host.run("crontab -l | sed -n 's/^@daily //p' | sh") == "/tmp/config\n"


def test_run_has_env_no_stdin_and_leaves_its_background_process_alive(project, any_host):
    project.phase(
        {"run": {"command": 'cat; printf %s "$NOTE" > note', "env": {"NOTE": "a 'b' $(c)\n"}}},
        {"run": "(while :; do echo tick; echo tock >> alive; sleep 0.1; done) &"},
    )

    project.apply()

    assert any_host.run("cat note") == "a 'b' $(c)\n"
    any_host.run("rm -f alive")
    wait_until(
        lambda: any_host.path("alive").exists() and any_host.path("alive").read_text().count("tock") > 2
    )
    assert "sleep 600" not in any_host.run("ps -o args" if any_host.user == "root" else "ps -A -o args")
    assert any_host.run("ls -A /tmp | grep fleetdeploy || true") == ""


@pytest.mark.first_case
def test_a_timeout_stops_the_whole_command_and_the_diff_is_still_taken(project, any_host):
    command = "touch made; echo working; trap '' TERM; sleep 701 | sleep 702"
    project.phase(
        {"run": {"command": command, "timeout": "1s"}},
        {"run": "touch later"},
        top="watch: {files: [made, later]}",
    )

    run = project.apply(status=1)

    assert run.steps("status", "detail") == [
        ("failed", "timed out after 1 s, and was stopped"),
        ("not run", ""),
    ]
    assert "working" in run.json["steps"][0]["output"]
    assert run.changes() == [("file", "added", "made", "unexpected")]
    assert "sleep 70" not in any_host.run("ps -o args" if any_host.user == "root" else "ps -A -o args")


def test_run_works_when_tmp_is_full(project, host):
    host.mount_tmpfs("/tmp", size="4k", user="root")
    host.run("cat /dev/zero > /tmp/fill || true")
    project.phase({"run": "echo fine"}, top="watch: {files: '~'}")

    assert project.apply().steps("output") == [("fine",)]


def test_a_job_is_adopted_and_removed_under_a_declared_home(project, lab):
    host = project.ssh(lab, lab.host("a"), home="/tmp")
    job = {"name": "mail", "schedule": "@daily", "command": "~/bin/mail"}
    for state, left in (("present", 1), ("absent", 0)):
        host.run("echo '@daily ~/bin/mail' | crontab -")
        project.phase({"cron": job | {"state": state}})

        project.apply()

        assert host.run("crontab -l").count("bin/mail") == left


def test_a_command_can_be_interrupted_and_validate_can_quote_its_path(project, host):
    project.phase(
        {"copy": {"content": "x", "dest": "f", "validate": """sh -c "test -s '%s'" """}},
        {"run": "kill -INT $$; touch survived"},
    )

    assert project.apply(status=1).steps() == [("changed",), ("failed",)]


def test_file_steps_that_share_a_script_still_fail_one_by_one(project, host):
    host.run("mkdir locked; chmod 555 locked; ln -s . same; echo 2 >two")

    def phase(*dests):
        project.phase(*({"copy": {"dest": dest, "content": f"{n}\n"}} for n, dest in enumerate(dests, 1)))

    phase("one", "two", "locked/three", "four")
    assert project.apply(status=1).steps() == [("changed",), ("unchanged",), ("failed",), ("not run",)]
    assert host.run("ls -A . locked | grep -c -e four -e .fleetdeploy- || true; cat one") == "0\n1\n"

    phase("five", "same/five", "six")
    project.apply()
    assert host.run("cat five six") == "2\n3\n"


def test_a_write_that_fails_stops_those_after_it(project, lab):
    host = project.ssh(lab, lab.host("a"))
    host.run("mkdir app; cd app; echo old | tee a b c d e; touch /tmp/other")
    host.run(f"mount -n --bind /tmp/other {host.home}/app/c; chown deploy {host.home}/app/c", user="root")
    host.mount("-o", "remount,bind,ro", f"{host.home}/app/c")
    project.phase(*({"copy": {"content": "new", "dest": f"app/{name}"}} for name in "abcde"))

    run = project.apply("--no-lint", status=1)

    assert run.steps() == [("changed",), ("changed",), ("failed",), ("not run",), ("not run",)]
    assert host.run("cd app; ls -A; cat a b d e").split() == [*"abcde", "newnewold", "old"]


def test_a_phase_of_plain_files_takes_few_scripts_and_its_rollback_sees_a_later_edit(project, lab):
    host = project.ssh(lab, lab.host("a"))
    host.run("mkdir real; ln -s real app; cd app; echo old | tee a b c d; printf new >e; chmod 640 b")
    host.run("crontab -", stdin="0 7 * * * digest\n")
    project.phase(*({"copy": {"content": "new", "dest": f"app/{name}"}} for name in "abcde"))

    run = project.apply("--no-lint", "-v")

    assert run.stderr.count(": sent ") == 12
    assert run.steps() == [("changed",)] * 4 + [("unchanged",)]
    assert host.run("stat -c %a real/b; echo edited >real/c").strip() == "640"
    assert "real/c" in project.run("rollback", "--apply", status=1).stdout
    project.run("rollback", "--apply", "--overwrite", "real/c")
    assert host.run("cd app; cat a b c d e").split() == ["old"] * 4 + ["new"]
