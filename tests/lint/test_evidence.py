"""Which findings in a found file block a commit. Each line ends in `<- SEVERITY`."""

import base64
import contextlib
import re
from pathlib import Path

import pytest

from fleetdeploy.lint import workflow
from fleetdeploy.lint.excuses import without_excused
from fleetdeploy.lint.hits import Hit, Text
from fleetdeploy.lint.sources import read_paths

RANDOM = "Zq7Lm2Xw9Rt4Vb6Nk1Hs8Dj3Fg5Pc0Ye2Ua7"
KEY = f"-----BEGIN {'PRIVATE'} KEY----- {RANDOM}"
SAMPLE_KEYS = [
    *("tests/server.key", "files/ssl-snakeoil.pem", "files/key.pem.dummy", "vars/keys-sample.yml"),
    *("ca/org.example.com/ca.key", "fixtures/a.pem", "keys/vagrant", "keys/insecure_private_key"),
    *("src/tls.test.ts", "certs/localhost.key", ".vagrant/machines/a/private_key"),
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
        "SOUL.md": "cd /home/maria/notes <- error\nping 192.168.4.9 <- warning\n"
        "The old box has /home/ines/notes <- warning\n",
        "skills/a/SKILL.md": "cd /home/maria <- error\ncd /Users/alice <- warning\n"
        f"password: x7Kq2mZp9Lw <- warning\napi_key: {RANDOM} <- error\n",
        "skills/a/references/api.md": f"api_key: {RANDOM} <- warning\n",
        "memory/today.md": f"token: {RANDOM} <- error\nfolder_token: {RANDOM} <- warning\n",
        "settings.json": """\
{"font": "/home/maria/a", <- warning
"command": "/home/maria/a", <- error
"a": "/home/maria/bin/a", <- error
"b": "/home/maria/.openclaw/a", <- warning
"workspace": "/root/.openclaw/a"} <- error
""",
        "skills/b/SKILL.md": """\
Settings are in /home/maria/b. <- warning
The tool is /home/maria/bin/b. <- error
Then `ls /home/maria/b`. <- error
If you cannot find it, see /home/maria/c. <- error
```sh
cd /home/maria/a <- error
```
```json
{"root": "/home/maria/b"} <- warning
```
```
python3 /home/maria/b.py <- error
Saved: /home/maria/b.png <- warning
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
        "a.service": "ExecStart=/home/tern/bin/a <- warning\n",
        "a.sh": 'die "it still uses /home/maria/a" <- warning\ncd "${HOME:-/home/maria}" <- warning\n'
        'cd "$A" || die "no"; cd /home/maria/a <- error\n',
        "a.py": 'home = os.environ.get("HOME", "/home/maria") <- warning\n'
        'data = os.environ.get("DATA", "/home/maria/data") <- error\n',
    },
    "a workspace under a stock account": {
        "SOUL.md": "cd /root/notes <- error\ncd /home/admin/notes <- error\n",
        "skills/a/SKILL.md": "It writes /root/.hermes/a. <- warning\n"
        "```sh\ncd /root/.hermes/a <- error\n```\nOpen /Users/alice/a <- warning\n",
        "worker/Dockerfile": "",
        "worker/run.sh": "cd /root/.hermes <- warning\ncd /home/maria <- error\n",
    },
    "a workspace with others' skills": {
        **dict.fromkeys(("SOUL.md", "a.sh", "b.sh"), "cd /home/maria/a <- error\n"),
        "new.sh": "cd /home/ines/a <- error\n",
        "skills/new/SKILL.md": "Run /home/maria/a <- error\n",
        "skills/new/run.sh": "cd /home/omar/a <- error\n",
        "skills/fetched/_meta.json": "{}",
        "skills/fetched/bin/run.sh": f"cd /home/omar/a <- warning\ncd /home/maria/a <- error\n"
        f"T=ghp_{RANDOM} <- error\n",
        "skills/signed/SKILL.md": "---\nname: signed\nauthor: Omar\n---\n",
        "skills/signed/run.sh": "cd /home/omar/a <- warning\n",
        "tools/viewer/LICENSE": "",
        "tools/viewer/run.py": 'a = "/Users/omar/a" <- warning\n',
        "job.sh": "sudo -u worker7 /home/worker7/a <- warning\nsudo -u maria /home/maria/a <- error\n",
        ".env": f"A=/home/maria/a <- warning\nA_TOKEN={RANDOM} <- error\n",
    },
    "an application": {
        "Dockerfile": "RUN useradd -m tern\n",
        "compose.yaml": STACK + "      A: b\n    volumes:\n      - ./a:/home/viewer/a\n",
        "skills/a/SKILL.md": "",
        "CONTRIBUTING.md": "",
        "src/a.py": 'a = "gui/501" <- warning\nb = "/home/omar" <- warning\n',
        "src/new.py": '#!/bin/python3\na = "/home/maria" <- error\n',
        "scripts/new.py": 'a = "/home/maria" <- error\n',
        "a.py": 'a = "/root/.hermes" <- warning\nb = "/home/tern/a" <- warning\n'
        'd = "/home/viewer/a" <- warning\ne = "/home/maria/a" <- error\n',
        "a.sh": "#!/bin/sh\nls /run/user/1000 <- error\ndocker run -v /home/tern/a:/a a <- error\n",
    },
    "dotfiles that make their owner": {
        ".zshrc": "cd /home/maria/a <- error\ncd /Volumes/Music <- warning\n",
        "install.sh": "useradd -m maria\n",
        "Dockerfile": "RUN useradd -m maria\n",
        "vnc/Dockerfile": "RUN useradd -m viewer\n",
        "vnc/start.sh": "cd /home/viewer/a <- warning\n",
        ".claude/settings.json": '{"allow": ["Bash(cat /home/maria/.claude/a)"], <- warning\n'
        '"command": "/home/maria/a"} <- error\n',
        "web/compatibility.ini": "",
        "web/pages/a.js": f'token = "{RANDOM}" <- warning\nAIza{RANDOM} <- warning\nghp_{RANDOM} <- error\n'
        f"{jwt('user')} <- error\n",
    },
    "messages": {
        "a.sh": """\
echo "Saved in /home/maria/a" <- warning
echo "no /home/maria/a" >&2 <- warning
echo "cd /home/maria/a" >> a <- error
echo "@reboot /home/maria/a" | crontab <- error
echo "got $(cat /home/maria/a)" <- error
echo "/home/maria/a" <- error
sh -c "git clone hub /home/maria/a" <- error
cat <<EOF
a /home/maria/a <- warning
EOF
cat <<EOF > a
a /home/maria/a <- error
EOF
echo "Try
  a /home/maria/a <- warning
"
echo "
  a /home/maria/a <- error
" > a
""",
        "a.py": 'print("see /home/maria/a") <- warning\nprint("cd /home/maria/a", file=out) <- error\n'
        'print("a", open("/home/maria/a")) <- error\nsys.exit("Nothing in /home/maria/a") <- warning\n'
        're.compile("a|/home/maria") <- warning\n',
        "a.js": 'leaks = [/C:\\/Users\\/maria/i] <- warning\nopen(a / 2, "/home/maria/a") <- error\n',
    },
    "a window manager's keys": {
        "sxhkd/sxhkdrc": "bspc node newest.marked.local -n a <- warning\n",
        ".bash_aliases": "alias a='ssh 192.168.4.9' <- warning\ncd /home/maria <- error\n",
        ".zshrc.pre-oh-my-zsh": "cd /home/maria\n",
    },
    "an indented play": {
        "main.yml": "---\n  - hosts: all\n",
        "files/a.sh": "cd /home/admin/a <- warning\n",
        "files/compose.yaml": STACK + "      A: b\n    volumes:\n      - /run/user/1000/a:/a <- error\n",
    },
    "records and public ids": {
        "ansible.cfg": "",
        "group_vars/all.yml": f"signingkey: 7C41D09AE3B5F268 <- warning\nsigning_key: {RANDOM} <- error\n",
        "vars/secrets.fake.yml": f"{KEY} <- warning\n",
        "lib/site-packages/a/keys.py": f"{KEY} <- warning\n",
        "web.js": f'apiKey: "AIza{RANDOM}", <- warning\nauthDomain: "a",\nmodel: "AIza{RANDOM}" <- error\n',
        ".next/server/a.js": f'token = "{RANDOM}" <- warning\n',
        "config.json": '{"CAKE token": "0x7c41d09aE3B5F2687c41d09aE3B5F2687c41d09a"}\n',
    },
    "a lab of virtual machines": {
        "lab/Vagrantfile": "",
        "a.sh": "cd /home/orangepi/a <- warning\ncd /home/maria/a <- error\ncd /home/__USER__\n"
        "kubectl cp a pod:a && ls /home/maria/a <- warning\n",
        ".github/scripts/a.sh": "cd /home/maria/a <- warning\n",
        "a.rs": f'var("HOME").unwrap_or_else(|_| "/home/maria") <- warning\ntoken = "{RANDOM}" <- error\n'
        f'#[cfg(test)]\ntoken = "{RANDOM}" <- warning\n',
        "sealed.yaml": f'{{"kind": "SealedSecret",\n"token": "{RANDOM}"}} <- warning\n',
        ".example-env": f"TOKEN={RANDOM} <- warning\n",
    },
    "a table of hosts": {
        "a.sh": "cat >>hosts <<E\n192.168.4.9 nas <- warning\nE\nping 192.168.4.9 <- error\n"
    },
    "a program's source": {
        "Gemfile": "",
        "a.sh": "chown amahi a <- warning\ncd /home/maria/a <- error\n",
        "a.py": 'a = r"(?:b|/home/maria/a)" <- warning\n',
        "a.php": "'password' => 'required|string|min:4', <- warning\n",
        "settings.json": '{"command": {"cp /home/maria/a b": true}} <- warning\n',
        "rc (copy 1).lua": 'a("/home/maria/a") <- warning\n',
        "theme.lua": '--theme.a = "/home/maria/a"\ntheme.a = "/home/maria/a" <- error\n',
        ".build/debug.yaml": "command: /home/maria/a\n",
        "test-results/a.sh": "cd /home/maria/a <- warning\n",
        "web.yaml": f"FIREBASE_API_KEY: AIza{RANDOM} <- warning\n",
        ".zhistory": "cd /home/maria/a\n",
        "init.yaml": "#cloud-config\nusers:\n  - name: ines\nruncmd:\n  - ls /home/ines/a\n",
    },
    "homes that one file alone names": {
        "compose.yaml": STACK + "      A: b\n",
        "a.sh": "A=/home/storage/a <- warning\nB=/home/omar/.config <- error\nC=/Users/li/a <- error\n"
        "sh /home/noor/a.sh <- error\ncd /home/ada <- error\nD=/home/ines/a <- error\n",
        "b.sh": "A=/home/ines/b <- error\nssh -i /config/.ssh/id_rsa hub <- error\n"
        "ssh -i /opt/keys/id_rsa hub <- warning\n",
        "a.service": "WorkingDirectory=/home/sam/a <- error\n",
    },
    "examples, and what a program made": {
        "SOUL.md": "",
        "pyproject.toml": "",
        "skills/a/SKILL.md": "```sh\nls /home/ubuntu/a <- warning\n```\n",
        "skills/a/run.sh": "cd /Users/alice/a <- warning\n",
        "audit.sh": "ls /home/*/.claude /root/.claude <- warning\n",
        "example-job.yaml": "command: /Users/maria/a <- warning\n",
        "index.yaml": "# Files\npath: /Users/maria/.openclaw/a <- warning\nrun: /Users/maria/a <- error\n",
        "wal/colors.sh": "wallpaper=/Users/maria/a.png <- warning\n",
        "vimrc": '"let a = /Users/maria/a\nlet a = "/Users/maria/a" <- error\n',
        "third_party/a/a.toml": f"ghp_{RANDOM} <- error\nAIza{RANDOM} <- warning\n{KEY} <- error\n",
        "map.js": f'a = "//maps.example/maps/api/js?key=AIza{RANDOM}" <- warning\n',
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_one_file_alone_is_judged_by_the_rest_of_its_repository(encoding, line_end, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("skills/a").mkdir(parents=True)
    Path("skills/a/SKILL.md").write_text("---\nlicense: MIT\n---", encoding, newline=line_end)
    Path("notes.md").write_text("Mine\nis /home/maria", encoding, newline=line_end)
    Path("skills/a/run.sh").write_text("cd /home/maria\ncd /home/omar\n")
    (text,) = map(Text.found, read_paths([Path("skills/a/run.sh")]))
    homes = re.finditer(r"/home/\w+", text.text)

    hits = without_excused([Hit(text, *home.span(), "home-path", "", kind="path") for home in homes])

    assert [hit.severity for hit in hits] == ["error", "warning"]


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
