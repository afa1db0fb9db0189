"""Which findings in a found file block a commit. Each line ends in `<- SEVERITY`."""

import base64
import contextlib
import re
from pathlib import Path

import pytest

from fleetdeploy.lint import workflow
from fleetdeploy.lint.hits import Text
from fleetdeploy.lint.sources import read_paths

RANDOM = "Zq7Lm2Xw9Rt4Vb6Nk1Hs8Dj3Fg5Pc0Ye2Ua7"
KEY = f"-----BEGIN {'PRIVATE'} KEY----- {RANDOM}"
SAMPLE_KEYS = [
    *("tests/server.key", "files/ssl-snakeoil.pem", "files/key.pem.dummy", "vars/keys-sample.yml"),
    *("ca/org.example.com/ca.key", "fixtures/a.pem", "keys/vagrant", "keys/insecure_private_key"),
    *("certs/localhost.key", ".vagrant/machines/a/private_key"),
]
OTHER_KEYS = ["files/server.key", "inventories/test/id_rsa", "resampler/a.key", "vagrant/id_rsa", "old/a.key"]
STACK = "services:\n  a:\n    image: a\n    environment:\n"
ISSUERS = [
    *(
        "ghp_",
        "github_pat_",
        "glpat-",
        "xoxb-1",
        "xapp-1",
        "sk-ant-api03-",
        "sk-",
        "sk_live_",
        "whsec_",
        "AIza",
        "hf_",
    ),
    *("npm_", "gsk_", "xai-", "pplx-", "dop_v1_", "shpat_", "pypi-AgE", "tskey-", "hvs.", "802468135:AA"),
    *("https://hooks.slack.com/services/T1/B1/", "https://chat.test/api/webhooks/8024681357913579/a1b2"),
]


def jwt(role):
    claims = base64.urlsafe_b64encode(f'{{"iss":"db","role":"{role}","exp":9}}'.encode()).decode()
    return f"eyJhbGciOiJIUzI1NiJ9.{claims.rstrip('=')}.{RANDOM}"


REPOSITORIES = {
    "ansible": {
        "ansible.cfg": "",
        "hosts": "alder ansible_user=maria\n",
        "README.md": "".join(f"{issuer}{RANDOM} <- error\n" for issuer in ISSUERS)
        + f"token={RANDOM} <- warning\nghp_1234567{RANDOM} <- warning\n{jwt('service_role')} <- error\n",
        **dict.fromkeys(SAMPLE_KEYS, f"{KEY} <- warning\n"),
        **dict.fromkeys(OTHER_KEYS, f"{KEY} <- error\n"),
        "tests/token.txt": f"ghp_{RANDOM} <- error\n",
        "bot.sh": f"BOT=802468135:{'A' * 35} <- warning\n",
        "roles/a/templates/hba.conf_old1.j2": '# one of "md5", "password", "scram-sha-256" <- warning\n'
        f"# token={RANDOM} <- error\npassword=harbour2031 <- error\n",
        "roles/a/files/compose.yaml": STACK + "      A_PASSWORD: harbour2031 <- error\n",
        "molecule/converge.yml": f"token: {RANDOM} <- warning\n",
        "roles/a/defaults/main.yml": f"token: {RANDOM} <- warning\n",
        "group_vars/all.yml": "a_password: summer2031 <- error\nb_password: grafana123 <- warning\n",
        "roles/a/templates/app.j2": f"secret={RANDOM} <- error\nanon={jwt('anon')} <- warning\n",
        "roles/a/tasks/main.yml": """\
- command: ls /home/maria/a <- error
- command: ls /home/ines/Documents <- error
- command: ls /home/ledger/a <- warning
- command: chown maria /srv/a <- error
- command: chown ledger /srv/a <- warning
  remote_user: maria <- warning
  nas: 192.168.4.9 <- warning
""",
        "run.sh": "cd /home/ledger <- error\nls /run/user/1000 <- error\nls /media/disk2 <- warning\n",
        "sealed.yaml": f"kind: SealedSecret\ntoken: {RANDOM} <- warning\n",
    },
    "workspace": {
        "SOUL.md": "cd /root/notes <- error\ncd /home/admin/notes <- error\nping 192.168.4.9 <- warning\n",
        "skills/a/SKILL.md": "cd /home/maria <- error\ncd /Users/alice <- warning\n"
        f"password: x7Kq2mZp9Lw <- warning\napi_key: {RANDOM} <- error\n",
        "skills/a/references/api.md": f"api_key: {RANDOM} <- warning\n",
        "memory/today.md": f"token: {RANDOM} <- error\nfolder_token: {RANDOM} <- warning\n",
        "settings.json": """\
{"font": "/home/maria/a", <- warning
"command": "/home/maria/a", <- error
"a": "/home/maria/bin/a", <- error
"b": "/home/maria/.openclaw/a", <- error
"workspace": "/root/.openclaw/a"} <- error
""",
        "skills/b/SKILL.md": """\
Settings are in /home/maria/b. <- error
If you cannot find it, see /home/maria/c. <- error
It writes /root/.hermes/a. <- warning
It failed with `error: no /home/maria/b`. <- warning
```sh
cd /root/.hermes/a <- error
```
```json
{"root": "/home/maria/b"} <- warning
```
""",
        "stock.sh": """\
cd /home/ubuntu/.openclaw <- error
cd /home/pi/oprint <- warning
cd "${A:-/home/agent}" <- warning
cd "${A:-/home/maria}" <- error
scp bastion:/home/maria/a . <- warning
rsync -a /home/maria/a bastion:a <- error
grep -q "/home/maria" a <- warning
""",
        "a.service": "Environment=HOME=/root <- warning\n",
        "b.service": "User=maria <- error\nExecStart=/home/maria/a <- error\n",
        "crontab": "0 * * * * /home/maria/a <- error\n",
        "cache/shell/a.sh": "cd /home/maria <- warning\n",
        "two.py": 'def a():\n    """\n/home/maria <- warning\n    """\n    print "/home/maria" <- error\n',
        "ids.py": f'spreadsheet_token = "{RANDOM}" <- warning\nlink = "/a?token={RANDOM}" <- warning\n'
        f'link = "/a?api_key={RANDOM}" <- error\n',
        "id.env": f"ID=AKIA{RANDOM[:16].upper()} <- warning\n",
        "pair.txt": f"AKIA{RANDOM[:16].upper()} <- error\n{RANDOM}b/Qx\n",
        "typed.ini": "[a]\n# Mine\nfolder=/home/maria/a <- error\n",
        "saved.ini": "[a]\nfolder=/home/maria/a <- warning\npassword=x7Kq2mZp9Lw <- error\n",
        "state.yml": "- /home/maria/a <- warning\n",
        "move.sh": "sed 's|/home/maria|~|' a <- warning\nscp a $HUB_HOST:/home/maria/a <- warning\n",
        "ktrashrc": "[/home/maria/Trash] <- warning\n",
        "compose.yaml": STACK + "      A_PASSWORD: harbour2031 <- error\n",
        "photos.json": '{"a": "/home/maria/a"} <- warning\n',
        "2031-01-02-config.json": '{"a": "/home/maria/a"} <- warning\n',
        "find.py": 'candidates = [\n"/home/admin/a", <- warning\n"/home/maria/a"] <- error\n',
        "copy-20310102/run.sh": "cd /home/maria <- warning\n",
    },
    "stacks": {
        "compose.yaml": """\
services:
  a:
    image: a
    volumes:
      - /home/maria/a:/a <- error
      - /home/user/b:/b <- warning
    environment:
      A_PASSWORD: x7Kq2mZp9Lw <- error
      B_PASSWORD: S3cureP4ss <- warning
""",
        "a/credentials": f"AIRTABLE_TOKEN={RANDOM} <- error\nPUBLIC_DB_PASSWORD=x7Kq2mZp9Lw <- error\n",
        "b/Dockerfile": "",
        "b/root/run.sh": "ls /home/viewer/a <- warning\nchown viewer /a <- warning\n",
        "start.sh": "A=/home/viewer <- warning\nB=/home/maria/Music/git <- error\n"
        "docker run -v /home/maria/a:/a a <- error\n",
        "backup.sh": "ls /home/maria/a <- error\nsh /home/a.sh <- warning\n",
        "crontab": "0 * * * * docker run a > /home/maria/a.log <- error\n",
        "step-ca/run.sh": "ls /home/step/a <- warning\n",
        "c/compose.yaml": STACK + "      A_PASSWORD: admin2k31 <- warning\n    ports:\n"
        "      - 192.168.4.9:80:80 <- error\n",
        "pod.yaml": f"checksum/secret: {RANDOM} <- warning\npassword: 1qazXSW@3 <- warning\n",
        "a/app.conf": "cache = /home/ledger/cache <- warning\n",
    },
    "local stacks": {
        "db/compose.yaml": STACK
        + """\
      # Not for production
      B_PASSWORD: Harbour2031! <- warning
      C_PASSWORD: h4rb0ur77 <- warning
      D_PASSWORD: x7Kq2mZp9Lw <- error
      E_PASSWORD: fade3bad4cafe <- error
""",
        "db/.env": "A_PASSWORD=harbour2031 <- warning\n",
        "db/conf/db.yaml": "password: harbour2031 <- warning\nlisten_address: 172.25.0.2 <- warning\n",
        "web/compose.yaml": STACK
        + "      A_PASSWORD: harbour2031 <- error\n    labels: [traefik.enable=true]\n",
        "web/.env": "A_PASSWORD=harbour2031 <- error\n",
        "prod/compose.yaml": STACK + "      A_PASSWORD: harbour2031 <- error\n",
        "k8s/db.yaml": "apiVersion: v1\npassword: harbour2031 <- error\n",
        "backup.sh": "DB_PASSWORD=harbour2031 <- error\n",
    },
    "templates of stacks": {
        "a/compose.yaml.j2": STACK + "      URL: http://ntfy.home/a <- warning\n",
        "b/stack.yml.tmpl": STACK,
        "b/run.sh": "serve --bind 192.168.4.9 <- error\n",
    },
    "a workspace that installs itself": {
        "SOUL.md": "",
        "install.sh": 'RUNS_AS="${RUNS_AS:-tern}"\nuseradd -m "${RUNS_AS}"\n',
        "AGENTS.md": "Units are in /home/tern/.config <- warning\nRun /home/maria/bin/a <- error\n",
        "a.service": "ExecStart=/home/tern/bin/a <- error\n",
        "a.sh": 'die "it still uses /home/maria/a" <- warning\ncd "${HOME:-/home/maria}" <- warning\n'
        'cd "$A" || die "no"; cd /home/maria/a <- error\n',
        "a.py": 'home = os.environ.get("HOME", "/home/maria") <- warning\n'
        'data = os.environ.get("DATA", "/home/maria/data") <- error\n',
    },
    "records and public ids": {
        "ansible.cfg": "",
        "group_vars/all.yml": f"signingkey: 7C41D09AE3B5F268 <- warning\nsigning_key: {RANDOM} <- error\n",
        "vars/secrets.fake.yml": f"{KEY} <- warning\n",
    },
    "terraform": {"a/main.tf": 'host = "ssh://maria@alder:22" <- warning\n'},
    "plays in folders": {
        "playbooks/web/a.yml": "- hosts: all\n",
        "files/a.sh": "curl http://ntfy.home/a <- warning\n",
    },
    "templates for agents": {
        "a/compose.yaml.j2": STACK + "      URL: http://ntfy.home/{{ agent.name }} <- error\n",
        "b/compose.yaml.j2": STACK + "      A: b\n",
    },
}


@pytest.mark.parametrize("files", REPOSITORIES.values(), ids=REPOSITORIES)
def test_an_error_needs_evidence_unless_the_file_ships(files, tmp_path):
    with contextlib.chdir(tmp_path):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(re.sub(" <- .*", "", text))
        sources = read_paths([Path()])
        found, shipped = (
            workflow.run(workflow.LintJob(list(map(as_text, sources)))).result.findings
            for as_text in (Text.found, Text)
        )

    expected = {
        (name, number): line.partition(" <- ")[2]
        for name, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
        if " <- " in line
    }
    assert {(each.path, each.line): each.severity for each in found} == expected
    assert {(each.path, each.line) for each in shipped if each.severity == "error"} >= set(expected)


def test_a_list_of_paths_is_no_perl_script(tmp_path):
    with contextlib.chdir(tmp_path):
        Path("lib.pl").write_text("".join(f"/home/sophia/Music/{number}.ogg\n" for number in range(3)))
        found = workflow.run(workflow.LintJob(list(map(Text.found, read_paths([Path()]))))).result

    assert (len(found.findings), found.has_errors) == (3, False)


def test_json_that_semgrep_quotes_by_half_a_character_is_linted(tmp_path):
    with contextlib.chdir(tmp_path):
        Path("settings.json").write_text('\u2713 {"command": "/home/sophia/bin/a"}\n', "utf-8")
        found = workflow.run(workflow.LintJob(list(map(Text.found, read_paths([Path()]))))).result

    assert [each.rule for each in found.findings] == ["home-path"]
