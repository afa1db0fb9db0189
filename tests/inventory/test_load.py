import textwrap

import pytest

from fleetdeploy.errors import InputError
from fleetdeploy.inventory.load import load_inventory
from fleetdeploy.inventory.selection import select

AGENTS = "agents: {a: {}}\n"


@pytest.fixture
def problems(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        path = tmp_path / "inventory.yaml"
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        with pytest.raises(InputError) as raised:
            load_inventory(path)
        return [str(problem).removeprefix("inventory.yaml:") for problem in raised.value.problems]

    return load


def test_every_mistake_is_reported_at_once_with_its_line(problems):
    found = problems("""\
        vars: {a: "{{ b }}", b: "{{ a }}"}
        agents:
          bob: {hots: x, port: ssh, groups: [workers]}
          bob: {}
        watch:
          ignroe: [x]
          cron: [usr]
        phases:
          - name: sync
            agents: wrokers
            fail_on: loses
            steps:
              - tempalte: {src: a, dest: b}
              - copy: {src: a, dets: b, mode: 999}
              - cron: {name: x, schedule: "61 * * * *", command: date +%F}
              - run: "{{ unclosed"
            expect: [{kind: file, to: {mood: x}}]
          - {name: sync, steps: []}
    """)

    expected = [
        (1, "cycle: "),
        (3, "did you mean `host`?"),
        (3, "port: this must be a whole number"),
        (4, "on line 3"),
        (6, "did you mean `ignore`?"),
        (7, "did you mean `user`?"),
        (10, "did you mean `workers`?"),
        (11, "did you mean `losses`?"),
        (13, "did you mean `template`?"),
        (14, "did you mean `dest`?"),
        (14, "octal digits"),
        (15, "not a valid schedule"),
        (16, "template syntax"),
        (17, "did you mean `mode`?"),
        (18, "already called `sync`"),
    ]
    assert [
        (line, words)
        for line, words in expected
        if not any(p.startswith(f"{line}: ") and words in p for p in found)
    ] == []
    assert len(found) == len(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: an inventory is a mapping"),
        ("agents: {}", "1: agents: there are none"),
        ("agents: [a, b]", "1: agents: this must be a mapping"),
        ("agents:\n\ta: {}", "indent with spaces"),
        ("version:\xa01\n\n# note\n" + AGENTS, "no-break space"),
        (AGENTS + "vars:\n  x: {{ y }}", "3: a value that starts with `{{` needs quotes"),
        (AGENTS + "vars:\n  x: {{ y }}/z", "put quotes around"),
        (AGENTS + 'vars:\n  x: "{{ y }} date +\\%F"', "write a backslash twice"),
        (AGENTS + "vars: {x: !vault y}", "2: YAML tags are not supported"),
        (AGENTS + "vars: {x: &x [*x]}", "an alias holds itself"),
        (AGENTS + "vars: {agent: x}", "`agent` is built in"),
        (AGENTS + "---\nvars: {}", "3: a second YAML document"),
        (AGENTS + "version: 2", "2: version: `2` is not allowed here"),
        (AGENTS + "phases: {name: p, steps: {run: x, copy: {}}}", "already a `run`"),
        (AGENTS + "phases: {name: p, steps: [], batches: [0]}", "a batch is a number"),
        (AGENTS + "tolerate: {kind: cron, match: }", "it would match anything"),
        (
            AGENTS + "vars: {x: '{{ 1 | qoute }}'}",
            "2: vars.x: there is no filter `qoute`; did you mean `quote`?",
        ),
        (AGENTS + "phases: {name: p, steps: {copy: src=a}}", "a mapping, written like {name: value}"),
        (AGENTS + "tolerate: {reason: all}", "give a `kind` or a `match`"),
        ("agents: {a: {host: -oProxyCommand=x}}", "or start with -"),
        ("agents: {a: {home: relative}}", "absolute path"),
        ("agents: {a: {groups: a}}", "a group has this name too"),
        (
            "groups: {production: {protected: true}}\nagents: {a: {groups: prodution}}",
            "did you mean `production`?",
        ),
        (b"agents: {caf\xe9: {}}", "1: this is not UTF-8"),
    ],
)
def test_a_mistake_says_what_to_do(problems, text, message):
    assert message in "\n".join(problems(text))


def test_an_alias_bomb_is_refused(problems):
    levels = [f"  l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 9)]

    assert "aliases expanded" in problems("\n".join([AGENTS, "vars:", "  l0: &l0 x", *levels]))[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_anchors_merges_and_windows_files_are_read(tmp_path, encoding):
    text = (
        "---\r\nagents:\r\n  é: &base {user: me, port: 22}\r\n  b: {<<: *base, port: 23}\r\nwatch:\r\n...\r\n"
    )
    (tmp_path / "i.yaml").write_bytes(text.encode(encoding))

    agents = load_inventory(tmp_path / "i.yaml").agents

    assert [(name, agent.options.user, agent.options.port) for name, agent in agents.items()] == [
        ("é", "me", 22),
        ("b", "me", 23),
    ]


@pytest.mark.parametrize(
    ("limit", "chosen"),
    [
        ("db,web1", "web1 db"),
        ("web*", "web1 web2"),
        ("!web", "db"),
        ("web,&live", "web2"),
        ("web&live", "web2"),
        ("web:!web1", "web2"),
        ("all, !db", "web1 web2"),
        ("!web2,web", "web1"),
        ("web[!1]", "web2"),
    ],
)
def test_limit(limit, chosen):
    groups = {"web": ["web1", "web2"], "live": ["web2", "db"]}

    assert select([limit], ["web1", "web2", "db"], groups) == chosen.split()


@pytest.mark.parametrize(
    ("agent", "user"),
    [
        ("{}", "root"),
        ("{sudo: null, groups: [silent, undeclared]}", "root"),
        ("{sudo: false, groups: db}", ""),
        ("{sudo: app, groups: plain}", "app"),
        ("{groups: [plain, db, silent]}", "postgres"),
        ("{groups: [db, plain]}", ""),
        ("{transport: local}", ""),
        ("{transport: local, groups: db}", "postgres"),
        ("{container: app}", ""),
        ("{container: app, groups: db}", "postgres"),
    ],
)
def test_an_agent_takes_the_nearest_sudo(tmp_path, agent, user):
    groups = "{db: {sudo: postgres}, plain: {sudo: false}, silent: {}}"
    text = f"sudo: true\ngroups: {groups}\nagents: {{a: {agent}}}"

    assert load_inventory(tmp_path / "inventory.yaml", content=text.encode()).agents["a"].options.sudo == user
