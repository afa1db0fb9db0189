"""`fleetdeploy lint` with an inventory: its rules, --fix, and living with it."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from fleetdeploy.errors import InputError
from fleetdeploy.inventory.load import load_inventory
from fleetdeploy.inventory.views import FleetView
from fleetdeploy.lint import workflow
from fleetdeploy.lint.fixing import Fixer
from fleetdeploy.lint.rendered import RenderedFiles, all_shipped

FLEET = """\
# The fleet.
vars:
  ssh_key: "{{ agent.home }}/.ssh/id_ed25519"   # per agent
  region: europe-west
agents:
  sophia: {host: ha-box.example, home: /config, vars: {notes: /srv/notes-7, chat: {id: 55512345678}, port: 8080}}
  bob: {home: /opt/bob, vars: {notes: /srv/notes-8, chat: {id: 1}}}
  li: {home: /opt/li, vars: {notes: /srv/notes-9, chat: {id: 1}}}
phases:
  - name: go
    steps:
"""
FIRST_STEP_LINE = FLEET.count("\n") + 1
KEY = "/config/.ssh/id_ed25519"
TOKEN = "ghp_" + "Zq7Lm2Xw9Rt4Vb6Nk1Hs8Dj3Fg5Pc0Ye2Ua7"


def ships(project, steps, **files):
    project.write(
        "inventory.yaml", FLEET + textwrap.indent(textwrap.dedent(steps).strip("\n"), " " * 6) + "\n"
    )
    for name, content in files.items():
        project.write(f"templates/{name.replace('_', '.')}", content)


def found(project, *arguments, status=1):
    findings = project.report("lint", *arguments, status=status).json["findings"]
    return [(Path(each["path"]).name, each["line"], each["rule"]) for each in findings]


@pytest.mark.installed
@pytest.mark.quick
def test_one_agents_value_is_named_with_its_owner_its_receivers_and_its_variable(project):
    ships(project, "- copy: {src: sync.sh, dest: bin/}", sync_sh=f"#!/bin/sh\n\tssh -i {KEY} hub\n")

    lines = project.run("lint", status=1).stdout.splitlines()

    assert lines[:3] == [
        f"templates/sync.sh:2:9: error: `{KEY}` is sophia's `ssh_key`; this file also goes to bob and li; write `{{{{ ssh_key }}}}` [agent-value]",
        f"     2 |  ssh -i {KEY} hub",
        f"       |         {'^' * len(KEY)}",
    ]


def test_only_whole_and_meaningful_values_count(project):
    guilty = [
        "cd /config/notes",
        "ls /srv/notes-7",
        "x=${DIR:-/config}",
        "send 55512345678",
        "ping ha-box.example",
    ]
    innocent = [
        "# /config",
        'cd /etc/config ~/config $X/config "$X"/config /configs /config.d',
        "ls /srv/notes-77 */config `pwd`/config; docker run -v /srv/x:/config x",
        "echo 8080 europe-west bob li",
    ]
    ships(project, "- copy: {src: a.sh, dest: a.sh}", a_sh="\n".join(guilty + innocent))

    assert found(project) == [("a.sh", line, "agent-value") for line in range(1, len(guilty) + 1)]


def test_a_literal_that_reaches_its_owner_alone_is_fine(project):
    ships(
        project,
        f"""
        - copy: {{src: own.sh, dest: own.sh, agents: sophia}}
        - template: {{src: branch.j2, dest: branch}}
        - run: ssh -i {KEY} hub
          agents: sophia
        """,
        own_sh=f"ssh -i {KEY} hub\n",
        branch_j2=f'{{% if agent.name == "sophia" %}}{KEY}{{% endif %}}\n',
    )
    assert found(project, status=0) == []
    ships(project, "- copy: {src: own.sh, dest: own.sh, agents: bob}")

    assert found(project) == [("own.sh", 1, "agent-value")]


def test_steps_own_texts_are_placed_in_the_inventory(project):
    ships(
        project,
        f"""
        - run: |
            true
            ssh -i {KEY} hub
        - cron: {{name: n, schedule: "@daily", command: "date +%F > /srv/notes-7/day"}}
        """,
    )
    text = (project.folder / "inventory.yaml").read_text()
    project.write("inventory.yaml", text.replace("\n", "\r\n"))

    findings = project.report("lint", status=1).json["findings"]

    marked = [
        text.splitlines()[each["line"] - 1][each["column"] - 1 : each["end_column"] - 1] for each in findings
    ]
    assert [
        (each["rule"], mark)
        for each, mark in zip(findings, marked, strict=True)
        if each["rule"] != "cron-percent"
    ] == [
        ("agent-value", KEY),
        ("agent-value", "/srv/notes-7"),
    ]
    assert ("inventory.yaml", FIRST_STEP_LINE + 3, "cron-percent") in found(project)


def test_each_template_must_render_for_each_agent_that_gets_it(project):
    ships(
        project,
        """
        - template: {src: a.j2, dest: a}
        - template: {src: b.j2, dest: b}
        - template: {src: a.j2, dest: own, agents: sophia}
        - template: {src: gone.j2, dest: c}
        """,
        a_j2="\n{{ port }}",
        b_j2="{{ regoin | default('') }}\n{% if false %}{{ agent.hmoe }}{% endif %}\n{{ optional | default('') }}",
    )

    run = project.report("lint", status=1)

    assert found(project) == [
        ("inventory.yaml", FIRST_STEP_LINE + 3, "render-error"),
        ("a.j2", 2, "render-error"),
        ("b.j2", 1, "misspelt-name"),
        ("b.j2", 2, "misspelt-name"),
    ]
    assert run.json["findings"][1]["message"].count("(for bob and li)") == 1


def test_what_is_rendered_must_parse(project):
    broken = {
        "a.json": '{\n"a": {{ region }}}', "a.yaml": "a: 1\nb: c: {{ region }}", "a.toml": "\na = {{ region }}",
        "a.sh": "true\nfi", "script": "#!/bin/sh\narray=(1 2)", "cron.d/a": "\n* * * * * /bin/job\n", "crontab": "\n61 * * * * job\n",
    }  # fmt: skip
    sound = {
        "b.json": '{"a": {{ region | to_json }}}', "b.yaml": "a: !secret x\n---\nb: 1", "b.sh": "a=(1 2); echo ${#a[@]}",
        "openclaw.json": "{a: 1, // fine\n}", "cron.d/b": "A=1\n@daily root date +\\%F\n",
    }  # fmt: skip
    steps = []
    for number, (dest, content) in enumerate((broken | sound).items()):
        project.write(f"templates/{number}.j2", content)
        steps.append(f"- template: {{src: {number}.j2, dest: {dest}}}")
    ships(project, "\n".join(steps))

    assert found(project) == [(f"{number}.j2", 2, "rendered-syntax") for number in range(len(broken))]


def test_a_message_that_quotes_what_was_rendered_holds_no_secret(project):
    project.write("templates/a.j2", "#!/bin/bash\n(true) {{ db_password }}\n")
    project.write("templates/b.j2", """{{ [].index("it's " ~ db_password) }}""")
    ships(project, "- template: {src: a.j2, dest: a}\n- template: {src: b.j2, dest: b}")

    told = project.run("lint", "--var", "db_password=hunter2 xyzzy", status=1).stdout

    assert "[rendered-syntax]" in told
    assert "[render-error]" in told
    assert "hunter2" not in told


def test_what_would_ship_broken(project):
    ships(
        project,
        """
        - copy: {src: jinja.sh, dest: one}
        - copy: {src: docker.sh, dest: two}
        - copy: {src: crlf.sh, dest: three}
        - copy: {src: bom.sh, dest: three-b}
        - copy: {src: jobs.txt, dest: /etc/cron.d/jobs}
        - symlink: {dest: ./two, target: one}
        - remove: one
        - copy: {content: again, dest: one}
        """,
        jinja_sh="cd {{ agent.home }}",
        docker_sh="docker ps --format '{{.Names}}' ${{ region }} {{ other }}",
        bom_sh="\ufeff#!/bin/sh\ntrue\n",
        crlf_sh="#!/bin/sh\r\ntrue\r\n",
        jobs_txt="@daily root date +%F\n@daily root true",
    )

    assert found(project) == [
        ("inventory.yaml", FIRST_STEP_LINE + 5, "same-destination"),
        ("bom.sh", 1, "crlf-shebang"),
        ("crlf.sh", 1, "crlf-shebang"),
        ("jinja.sh", 1, "template-copied"),
        ("jobs.txt", 1, "cron-percent"),
        ("jobs.txt", 2, "cron-final-newline"),
    ]


def test_paths_narrow_the_report_and_the_inventory_stands_for_what_it_ships(project):
    ships(
        project,
        "- copy: {src: SOUL.md, dest: SOUL.md}\n- template: {src: a.j2, dest: a}",
        SOUL_md="See /srv/notes-7",
        a_j2="{{ port }}",
    )
    project.write("README.md", "cd /home/maria")
    project.write("unshipped.sh", "cd /home/maria /srv/notes-7")
    shipped = [("SOUL.md", 1, "agent-value"), ("a.j2", 1, "render-error")]

    assert found(project, "README.md", "unshipped.sh") == [("unshipped.sh", 1, "home-path")]
    assert found(project, "templates/SOUL.md") == shipped[:1]
    assert found(project, "inventory.yaml") == found(project, "templates") == shipped


SCRIPT = f"""#!/bin/sh
# Keeps ${{#args}} and {{# this #}} and a lone {{%.
docker ps --format '{{{{.Names}}}}' | awk '{{{{print}}}}'
ssh -i {KEY} hub 'ls {{/srv/notes-7,x}}'
"""


def test_fix_makes_a_template_that_gives_the_owner_the_same_bytes(project):
    ships(
        project,
        f"""
        # The sync script.
        - copy:   {{src: "sync.sh", dest: bin/, mode: 0755}}  # keep me
        - name: again
          copy:
            src: sync.sh
            dest: other
        - run: {KEY}.check --now
        - cron: {{name: n, schedule: '@daily', command: ls /srv/notes-7}}
        - template: {{src: raw.j2, dest: raw}}
        """,
        raw_j2="{% raw %}{{.x}} /srv/notes-7{% endraw %} /config\n",
    )
    project.write("templates/sync.sh", SCRIPT, 0o750)
    inventory = project.folder / "inventory.yaml"
    original = inventory.read_text()

    preview = project.run("lint", "--diff", status=1).stdout
    assert inventory.read_text() == original
    project.run("lint", "--fix")

    assert "+ssh -i {{ ssh_key }} hub" in preview
    assert inventory.read_text() == (
        original.replace("- copy: ", "- template: ").replace("  copy:\n", "  template:\n").replace("sync.sh", "sync.sh.j2")
        .replace(f"{KEY}.check --now", '"{{ agent.home }}/.ssh/id_ed25519.check --now"')
        .replace("ls /srv/notes-7", '"ls {{ notes }}"')
    )  # fmt: skip
    assert sorted(os.listdir(project.folder / "templates")) == ["raw.j2", "sync.sh.j2"]
    assert (project.folder / "templates/sync.sh.j2").stat().st_mode & 0o777 == 0o750
    assert (
        (project.folder / "templates/raw.j2")
        .read_text()
        .endswith("{{ notes }}{% raw %}{% endraw %} {{ agent.home }}\n")
    )
    project.local("a", vars={"ssh_key": KEY, "notes": "/srv/notes-7"})
    project.phase({"template": {"src": "sync.sh.j2", "dest": "out"}})
    project.apply()
    assert (project.folder / "a/out").read_text() == SCRIPT


@pytest.mark.parametrize(
    ("mark", "encoding", "line_end"),
    [("", "utf-8", "\r\n"), ("\ufeff", "utf-8", "\n"), ("\ufeff", "utf-8", "\r\n")],
)
def test_fix_keeps_the_way_that_a_template_was_saved(project, mark, encoding, line_end):
    def saved(folder):
        return f"{mark}# é\nls {folder}\n".replace("\n", line_end).encode(encoding)

    ships(project, "- template: {src: a.j2, dest: a}")
    source = project.write("templates/a.j2", saved("/srv/notes-7"))

    project.run("lint", "--fix")

    assert source.read_bytes() == saved("{{ notes }}")


@pytest.mark.parametrize("wide", ["templates/a", "inventory.yaml"])
def test_fix_never_rewrites_utf_16(project, wide):
    ships(project, f"- {'copy' if wide == 'inventory.yaml' else 'template'}: {{src: a, dest: a}}")
    files = [project.write("templates/a", "ls /srv/notes-7\n"), project.folder / "inventory.yaml"]
    project.write(wide, (project.folder / wide).read_text().encode("utf-16"))
    before = [file.read_bytes() for file in files]

    assert "save it as UTF-8" in project.run("lint", "--fix", status=1).stdout
    assert [file.read_bytes() for file in files] == before


@pytest.mark.parametrize(
    ("step", "name", "content", "why"),
    [
        ("copy: {src: a.sh, dest: a}", "a.sh", "/srv/notes-7 /srv/notes-8", "holds values of sophia and bob"),
        ("copy: {src: a.sh, dest: a}", "a.sh", "ls /srv/notes-7\r\n", "would not keep its bytes"),
        ("template: {src: a.j2, dest: a}", "a.j2", "ls /srv/notes-7\r\nls\n", "would not keep its bytes"),
        ("copy: {src: a.sh, dest: a}", "a.sh", "scp x hub:/srv/notes-7", "about another machine"),
        ("copy: {src: a.sh, dest: a, agents: li}", "a.sh", "ls /srv/notes-7", "doesn't go to sophia"),
        ("copy: {src: a.sh, dest: a}", "a.sh", "ls /srv/notes-7 {{ region }}", "already holds Jinja"),
        ("copy: {src: ., dest: a}", "a.sh", "ls /srv/notes-7", "copied with its folder"),
        (
            "template: {src: a.j2, dest: a}",
            "a.j2",
            "{{ notes | default('/srv/notes-7') }}",
            "inside a Jinja tag",
        ),
        (
            "template: {src: a.j2, dest: a}",
            "a.j2",
            "{% set notes = 'x' %}/srv/notes-7",
            "no longer get the same bytes",
        ),
    ],
)
def test_fix_leaves_alone_what_it_cannot_prove(project, step, name, content, why):
    ships(project, f"- {step}")
    source = project.write(f"templates/{name}", content)
    inventory = (project.folder / "inventory.yaml").read_bytes()

    assert why in project.run("lint", "--fix", status=1).stdout
    assert (source.read_bytes(), (project.folder / "inventory.yaml").read_bytes()) == (
        content.encode(),
        inventory,
    )


def test_a_suppression_needs_its_rule_and_a_reason_and_a_use(project):
    project.write(
        "a.sh",
        """cd /home/maria  # fleetdeploy-lint: ignore[home-path] every host has her
        # fleetdeploy-lint: ignore[home-path] the same
        cd /home/maria
        cd /home/maria  # fleetdeploy-lint: ignore[home-path]
        cd /home/maria  # fleetdeploy-lint: ignore[home-pth] misspelt
        cd /home/maria  # fleetdeploy-lint: ignore[ssh-identity-path] another rule
        """,
    )
    project.write("b.json.j2", '{# fleetdeploy-lint: ignore[home-path] shared #}\n["/home/maria"]')

    assert [finding[1:] for finding in found(project)] == [
        (4, "home-path"), (4, "bad-suppression"), (5, "home-path"), (5, "bad-suppression"), (6, "home-path"), (6, "unused-suppression"),
    ]  # fmt: skip


def test_a_baseline_follows_content_holds_no_secret_and_opens_the_gate(project):
    project.local("a", "b")
    project.phase({"copy": {"src": "a.sh", "dest": "a.sh"}})
    project.write("templates/a.sh", f"cd /home/maria\nT={TOKEN}\n")
    project.apply(status=1)

    project.run("lint", "--write-baseline")
    project.write("templates/a.sh", f"\n\nT={TOKEN}\n  cd /home/maria\n")
    project.apply()

    assert "2 in the baseline" in project.run("lint", cwd=project.folder / "templates").stdout
    assert TOKEN not in (project.folder / ".fleetdeploy-lint-baseline.json").read_text()
    project.write("templates/a.sh", "cd /home/maria\ncd /home/maria\ncd /home/pedro\n")
    assert found(project) == [("a.sh", 2, "home-path"), ("a.sh", 3, "home-path")]


def test_a_baseline_does_not_cover_another_secret_on_the_same_line(project):
    baseline = project.folder / ".fleetdeploy-lint-baseline.json"
    project.write("a.sh", f"T={TOKEN}\n")
    project.run("lint", "--write-baseline")
    project.write("a.sh", f"T={TOKEN[:-4]}Zq7k\n")

    assert found(project) == [("a.sh", 1, "literal-token")]

    as_released = json.loads(baseline.read_text())
    assert len(as_released["findings"][0].pop("check_digits")) == 4
    baseline.write_text(json.dumps(as_released))
    assert "1 in the baseline" in project.run("lint").stdout


def test_no_format_echoes_a_secret_or_lets_a_name_forge_a_line(project):
    name = "::error::x,y\n%.sh"
    project.write(name, f"cd /home/maria; login {TOKEN} --password hunter2222\n")
    project.write(
        "quiet.sh", f"cd /home/maria; login {TOKEN}  # fleetdeploy-lint: ignore[literal-token] revoked\n"
    )

    outputs = {
        each: project.run("lint", "--format", each, status=1).stdout
        for each in ("text", "json", "sarif", "github")
    }

    assert not [each for each, text in outputs.items() if TOKEN[4:14] in text or "hunter2222" in text]
    assert not [line for line in outputs["text"].splitlines() if line.lstrip().startswith("::")]
    assert outputs["github"].startswith(
        "::error file=%3A%3Aerror%3A%3Ax%2Cy\\n%25.sh,line=1,col=4,endColumn=15,title=home-path::`/home/maria`"
    )
    (run,) = json.loads(outputs["sarif"])["runs"]
    assert [run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] for result in run["results"]] == [
        "home-path",
        "literal-token",
        "literal-token",
        "home-path",
    ]
    assert run["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "%3A%3Aerror%3A%3Ax%2Cy%0A%25.sh"},
        "region": {"startLine": 1, "startColumn": 4, "endLine": 1, "endColumn": 15},
    }
    assert "no format `sarif`" in project.run("diff", "--format", "sarif", status=2).stderr


def test_own_rules_see_each_language_also_in_a_template(project):
    rule = {
        "id": "no-eval",
        "languages": ["python"],
        "severity": "ERROR",
        "message": "no eval",
        "pattern": "eval(...)",
    }
    project.write("rules/own.yaml", json.dumps({"rules": [rule]}))
    project.write("tests/é.py", "x = 'é'; eval(x)  # nosemgrep\n")
    project.write("b.py.j2", "{% if a %}\ny = {{ b }}\n{% endif %}\neval(y)\n")
    project.write("c.py", "eval(z)  # fleetdeploy-lint: ignore[no-eval] trusted\n")

    assert found(project, "--rules", "rules") == [("b.py.j2", 4, "no-eval"), ("é.py", 1, "no-eval")]
    project.write("rules/own.yaml", "rules: [{id: broken}]")
    assert "semgrep rejects these rules" in project.run("lint", "--rules", "rules", status=2).stderr
    assert "no semgrep rules" in project.run("lint", "--rules", "p/default", status=2).stderr


def test_lint_runs_nothing_that_the_repository_names_and_quotes_no_file_outside_it(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "private.sh"
    outside.write_text("cd /home/maria && echo private-words\n")
    project.write("ssh_config", 'Match exec "touch ran"\n')
    project.write("templates/a.j2", f"#!{project.write('sh', 'touch ran', 0o755)}\ntouch ran; $(touch ran)\n")
    project.settings["ssh_config"], project.agents["far"] = "ssh_config", {"host": "far.example"}
    project.phase(
        {"template": {"src": "a.j2", "dest": "a"}},
        {"copy": {"src": str(outside), "dest": "b"}},
        {"run": {"command": "touch ran", "local": True}},
    )

    run = project.run("lint", status=1)

    assert not (project.folder / "ran").exists()
    assert "private-words" not in run.stdout
    assert "not covered: values built on the home of far" in run.stdout


@pytest.mark.installed
def test_explain(project):
    assert project.run("lint", "--explain", "agent-value").stdout.startswith("# agent-value\n")
    assert "did you mean `home-path`?" in project.run("lint", "--explain", "homepath", status=2).stderr


def test_the_hooks_work_under_the_real_pre_commit(project, tmp_path_factory):
    """pre-commit reads our manifest and runs its entry, but with the installed command in place of a fresh install."""
    hooks = tmp_path_factory.mktemp("hooks")
    shutil.copy(Path(__file__).parents[2] / ".pre-commit-hooks.yaml", hooks)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    identity = {
        f"GIT_{who}_{what}": "t@t.example" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    environment = (
        project.environment | identity | {"PATH": path, "PRE_COMMIT_HOME": str(hooks.parent / "cache")}
    )

    def sh(command, folder=project.folder):
        return subprocess.run(
            command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
        )

    revision = sh(
        "git init -q && git add -A && git commit -qm hooks && git rev-parse HEAD", hooks
    ).stdout.strip()
    config = {
        "repos": [
            {
                "repo": str(hooks),
                "rev": revision,
                "hooks": [{"id": f"fleetdeploy-{name}", "language": "system"} for name in ("lint", "deps")],
            }
        ]
    }
    project.write(".pre-commit-config.yaml", json.dumps(config))
    ships(project, "- template: {src: a.j2, dest: a}", a_j2="{{ region }}\n")
    project.write("requirements.in", "idna<4\n")
    project.write("requirements.txt", "idna==3.7\n")
    assert sh("git init -q && pre-commit install && git add -A && git commit -m one").returncode == 0

    message = sh("pre-commit run --hook-stage commit-msg --commit-msg-filename .git/COMMIT_EDITMSG")
    assert (message.returncode, message.stdout) == (0, "")

    only_the_inventory = sh("sed -i.old /region/d inventory.yaml && git commit -m two inventory.yaml")

    assert only_the_inventory.returncode == 1
    assert "templates/a.j2:1:1: error: `region` is undefined" in only_the_inventory.stderr
    assert (
        "[no-lock]"
        in sh("git checkout inventory.yaml && git rm requirements.txt && git commit -m three").stderr
    )


def test_agents_behind_an_inventory_script_are_named_as_unseen_and_their_files_still_checked(project):
    project.write("hosts.sh", "#!/bin/sh\ntouch ran\n", 0o755)
    project.write("templates/site/a.sh", "cd /home/maria")
    project.inventory(
        "ansible_inventory: hosts.sh\nphases: {name: go, agents: web, steps: {copy: {src: site, dest: site}}}"
    )

    run = project.report("lint", status=1)

    assert [finding["rule"] for finding in run.json["findings"]] == ["home-path"]
    assert [gap["reason"] for gap in run.json["not_covered"]] == [
        "the agents in hosts.sh, as listing them may run a script"
    ]
    assert not (project.folder / "ran").exists()


def test_a_value_that_two_agents_share_still_counts(project):
    ships(project, "- run: ls /srv/notes-7\n- remove: /srv/notes-7/old")
    inventory = project.folder / "inventory.yaml"
    inventory.write_text(inventory.read_text().replace("notes-8", "notes-7"))

    assert (
        project.run("lint", status=1).stdout.count(
            "is the `notes` of sophia and bob; this step also goes to li"
        )
        == 2
    )


def test_a_secret_file_is_neither_quoted_nor_renamed_into_git(project):
    ships(
        project,
        """
        - copy: {src: app.env, dest: settings}
        - copy: {src: plain, dest: .pgpass}
        - run: {command: pl4nted-in-env /config, env: {API_KEY: pl4nted-in-env}}
        """,
        app_env="A=pl4nted B=/config\n",
        plain="/config:pl4nted\n",
    )
    project.write(".gitignore", "*.env\n")
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True)

    run = project.run("lint", "--diff", status=1)

    assert "pl4nted" not in run.stdout
    assert "app.env: line 1: git ignores it" in run.stdout


def test_fix_keeps_a_block_of_text_and_its_comments(project):
    ships(project, "- run: |\n    # Works in /config\n    cd /config\n")

    project.run("lint", "--fix")

    assert (
        (project.folder / "inventory.yaml")
        .read_text()
        .endswith("# Works in /config\n          cd {{ agent.home }}\n")
    )


def test_a_changed_template_is_checked_with_its_includes_and_its_inventory(project):
    project.write("deploy/inventory.yaml", FLEET + "      - template: {src: a.j2, dest: a}\n")
    project.write("deploy/staging.yaml", FLEET.replace("/opt/bob", "/home/bob"))
    project.write("deploy/templates/a.j2", "{% include 'part.j2' %}")
    project.write("deploy/templates/part.j2", "{{ nope }}")

    assert found(project, "deploy/templates/a.j2") == found(project) == [("part.j2", 1, "render-error")]


def test_a_suppression_holds_whichever_rule_reports_the_literal(project):
    comment = "# fleetdeploy-lint: ignore[ssh-identity-path] it is on the hub"
    ships(
        project,
        f"- copy: {{src: a.sh, dest: a}}\n{comment}\n- run: |\n    true\n    ls {KEY}",
        a_sh=f"ls {KEY}  {comment}",
    )

    assert found(project, status=0) == []


@pytest.mark.parametrize("saved", ["templates/a.sh", "templates/a.sh.j2", "inventory.yaml"])
def test_fix_overwrites_nothing_that_was_saved_during_the_lint(project, saved):
    ships(project, "- copy: {src: a.sh, dest: a}")
    project.write("templates/a.sh", "ls /srv/notes-7\n")
    view = FleetView(load_inventory(project.folder / "inventory.yaml"))
    rendered = RenderedFiles(view, list(view.inventory.phases.values()), list(view.inventory.agents))
    fixer = Fixer(rendered, workflow.run(workflow.LintJob(all_shipped(rendered), rendered, [], None)).hits)
    file = project.write(saved, "# newer\n")

    with pytest.raises(InputError, match="changed during the lint"):
        fixer.write()

    assert file.read_text() == "# newer\n"


def test_what_ships_is_linted_wherever_it_lies_and_a_named_file_that_is_not_is_said(project):
    names = ["group_vars/all.yml", "fixtures/a.sh", "de.po", "a.lock"]
    ships(project, "- copy: {src: site, dest: site}")
    for name in names:
        project.write(f"templates/site/{name}", "example: /home/maria")
        project.write(name, "example: /home/maria")
    project.write("templates/site/model.bin", bytes(range(256)) * 9 + f" /home/maria {TOKEN} ".encode())
    project.write("logo.png", b"\x89PNG\0")

    shipped = found(project)
    told = project.run("lint", *names, "logo.png").stdout

    assert shipped == found(project, "templates")
    assert sorted(rule for _, _, rule in shipped) == [*["home-path"] * len(names), "literal-token"]
    assert [name for name in [*names, "logo.png"] if f"not covered: {name}, as" not in told] == []


def test_another_tools_inventory_blocks_nothing_and_a_mistake_in_ours_does(project):
    project.write("run.sh", "true\n")
    project.write("inventory.yaml", "all:\n  hosts:\n    alder:\n")

    assert "another tool's" in project.run("lint", "run.sh").stdout
    project.run("lint", "-i", "inventory.yaml", "run.sh", status=2)
    project.write("inventory.yaml", "agnets: {alder: {}}\n")
    assert "did you mean `agents`" in project.run("lint", "run.sh", status=2).stderr


def test_in_an_ansible_repository_the_advice_is_ansibles_and_the_baseline_holds(project):
    project.write("app.env", "DATA=/home/maria\n")
    project.run("lint", "--write-baseline")
    project.write("ansible.cfg", "[defaults]\n")
    project.write("hosts", "alder ansible_user=maria\n")
    project.write("a.sh", "sudo -u maria make\n")

    (finding,) = project.report("lint", status=1).json["findings"]

    assert "`{{ ansible_user }}` or a variable in host_vars" in finding["message"]


def test_fix_is_suggested_only_if_it_can_help_and_says_why_it_left_each_finding(project):
    project.local("harvey", vars={"notes": "/srv/notes-7"})
    project.local("bob", vars={"notes": "/srv/notes-8"})
    project.phase({"template": {"src": "a.j2", "dest": "a"}})
    left = "AGENT=harvey\nscp a hub:/srv/notes-7\ncd /home/maria\n"
    project.write("templates/a.j2", left)
    assert (
        "--fix" not in project.run("phase", "--all", status=1).stdout + project.run("lint", status=1).stdout
    )
    project.write("templates/a.j2", f"{left}ls /srv/notes-7\n")
    assert "lint --fix" in project.run("phase", "--all", status=1).stdout
    assert "1 finding may be mended" in project.run("lint", status=1).stdout

    fixes = project.report("lint", "--fix", status=1).json["fixes"]

    assert sorted(fix["what"] for fix in fixes) == [
        "line 1: a plain word may be a coincidence, so write the variable yourself if it is meant",
        "line 2: the literal may be about another machine",
        "line 3: the inventory gives no agent that value; declare it under `home`, or write the variable yourself",
        "now uses `notes`",
    ]


def test_fix_mends_a_value_that_all_agents_share(project):
    for name in ("a", "b"):
        project.agents[name] = {"host": f"{name}.example", "user": "maria", "home": "/home/maria"}
    project.phase({"template": {"src": "a.j2", "dest": "a"}}, {"copy": {"src": "b.sh", "dest": "b"}})
    project.write("templates/a.j2", "cd /home/maria/cache\nsudo -u maria make\nls /home/marianne\n")
    project.write("templates/b.sh", "cd /home/maria\n")
    assert "3 findings may be mended" in project.run("lint", status=1).stdout

    (left,) = project.report("lint", "--fix", status=1).json["findings"]

    assert "/home/marianne" in left["message"]
    assert (project.folder / "templates/a.j2").read_text() == (
        "cd {{ agent.home }}/cache\nsudo -u {{ agent.user }} make\nls /home/marianne\n"
    )
    assert (project.folder / "templates/b.sh.j2").read_text() == "cd {{ agent.home }}\n"


def test_having_found_nothing_to_check_is_not_called_clean(project):
    assert project.run("deps", "check").stdout.strip() == "deps check: found no file to check"
