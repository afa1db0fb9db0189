"""Planted secrets must turn up nowhere, and a change to one must still be reported."""

import hashlib

PLANTED = {
    "url": "pl4nted-in-url", "variable": "pl4nted-in-var", "flag": "pl4nted-in-flag", "env": "pl4nted-in-dotenv",
    "index": "pl4nted-in-index", "inventory": "pl4nted in inventory", "old": "pl4nted-old-value",
    "step": "pl4nted-in-step", "output": "pl4nted-in-output", "file": "pl4nted-whole-file",
}  # fmt: skip
CRONTAB = """API_TOKEN={variable}
@daily curl https://bot:{url}@hooks.example/ping
@hourly backup --password {flag}
"""


def test_no_planted_secret_or_plain_hash_is_printed_or_stored(project):
    project.local("a")
    project.write("a/crontab", CRONTAB.format(**PLANTED))
    project.write("a/app/.env", "PLAIN={env}\n".format(**PLANTED))
    project.write("a/app/innocent", PLANTED["file"])
    project.write("a/app/conf", "name = x\nword = {old}\n".format(**PLANTED))
    project.write(
        "a/app/requirements.txt", "-i https://me:{index}@index.example\nrich==1.0\n".format(**PLANTED)
    )
    project.write("a/chatter", "connecting with password={output}\n".format(**PLANTED))
    project.write("templates/conf.j2", "name = y\nword = {{ db_password }}\n")
    project.phase(
        {"template": {"src": "conf.j2", "dest": "app/conf"}},
        {"copy": {"content": "PLAIN={env}2\n".format(**PLANTED), "dest": "app/.env"}},
        {"cron": {"name": "new", "schedule": "@daily", "command": "tell {{ db_password | quote }}"}},
        {
            "run": {
                "command": "echo $KEY {{ db_password }}; cat chatter; rm crontab; false",
                "env": {"KEY": PLANTED["step"]},
            }
        },
        top=f"watch: {{files: app}}\nvars: {{db_password: {PLANTED['inventory']}}}",
    )

    runs = [
        project.run(*command, "--report", f"{number}.json", status=status)
        for number, (status, *command) in enumerate(
            [(0, "snapshot"), (0, "show"), (0, "phase", "go"), (1, "phase", "go", "--apply"), (1, "diff")]
        )
    ]
    runs.append(project.run("wrap", "--", "sh", "-c", "true --token={flag}".format(**PLANTED)))

    reports = "".join(path.read_text() for path in project.folder.glob("*.json"))
    everything = "".join(run.stdout + run.stderr for run in runs) + reports + project.stored_text()
    assert "pl4nted" not in everything
    assert not [
        value for value in PLANTED.values() if hashlib.sha256(value.encode()).hexdigest()[:16] in everything
    ]
    assert "+name = y" in runs[2].stdout
    assert "https://bot:***@hooks.example/ping" in runs[3].stdout


def test_a_change_to_a_masked_value_alone_is_reported(project):
    project.local("a")
    project.inventory()
    for suffix in ("1", "2"):
        project.write(
            "a/crontab", CRONTAB.format(**{name: value + suffix for name, value in PLANTED.items()})
        )
        project.run("snapshot")

    assert project.report("diff", status=1).changes("change", "key") == [
        ("changed", "API_TOKEN"),
        ("changed", "backup --password ***"),
        ("changed", "curl https://bot:***@hooks.example/ping"),
    ]


def test_snapshots_under_different_keys_are_not_clean_and_invent_no_change(project):
    project.local("a")
    project.write("a/crontab", CRONTAB.format(**PLANTED))
    project.write("a/file", "")
    project.inventory("watch: {files: file}")
    for key in ("first-fleet-key", "second-fleet-key"):
        project.environment["FLEETDEPLOY_DIGEST_KEY"] = key
        project.run("snapshot")

    run = project.report("diff", status=3)

    assert run.changes() == []
    assert "different digest keys" in run.json["unknown"][0]["reason"]
    assert "fleet-key" not in project.stored_text()
    assert not (project.folder / ".fleetdeploy/digest.key").exists()


def test_a_secret_stays_masked_after_it_has_left_the_command_line(project):
    project.local("a")
    project.phase(
        {"cron": {"name": "b", "schedule": "@daily", "command": "backup {{ backup_password }} now"}}
    )
    project.apply("--var", "backup_password=pl4nted-first")

    runs = [
        project.run("snapshot"),
        project.run("show"),
        project.run("phase", "go", "--var", "backup_password=pl4nted-second"),
        project.apply("--var", "backup_password=pl4nted-second"),
    ]

    assert "pl4nted" not in "".join(run.stdout + run.stderr for run in runs) + project.stored_text()
    assert runs[-1].changes() == [("cron", "changed", "b", "expected")]


def test_plans_validators_and_rules_show_no_secret(project):
    project.local("a")
    project.write("a/conf", "auth bob pl4nted-old\n")
    project.write("templates/.env", "PLAIN=pl4nted-source\n")
    project.phase(
        {"copy": {"content": "login alice {{ api_keys[0] | to_json }}\n", "dest": "conf"}},
        {"copy": {"src": ".env", "dest": "settings", "validate": "tr A-Z a-z < '%s'"}},
        expect={"kind": "cron", "match": "*{{ api_keys[0] }}*", "required": True},
        top="""vars: {api_keys: ['pl4nted"new']}""",
    )

    assert "pl4nted" not in project.run("phase", "go").stdout + project.apply(status=1).stdout
