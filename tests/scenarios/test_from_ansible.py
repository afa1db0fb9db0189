"""`init --ansible`, and the days after it."""

import pytest

from fleetdeploy.init.writing import AnsibleSource, inventory_text
from fleetdeploy.inventory.load import load_inventory
from fleetdeploy.model.snapshot import WHOLE_AGENT, Gap
from fleetdeploy.report.commands.init import InitSummary
from fleetdeploy.results.proposal import Proposal
from tests.hosts.logins import WITH_PASSWORD, add_logins

HOSTS = """
[web]
web1 listen=192.0.2.11
locked listen=192.0.2.12
[web:vars]
ansible_become=true
[windows]
win ansible_connection=winrm
"""
TEMPLATE = """\
{{ ansible_managed | comment }}
{% for flag in flags %}
{{ flag }} = {{ listen }}
{% endfor %}
login {{ db_password }}
"""
PHASE = "phases: {name: app, agents: web, steps: {template: {src: app.j2, dest: /etc/app.conf}}}\n"


@pytest.mark.rare_host
def test_from_an_inventory_to_a_template_that_is_shipped_and_pulled(project, lab):
    web = add_logins(lab.host("web1"))
    add_logins(lab.host("locked"), WITH_PASSWORD)
    project.write("hosts.ini", HOSTS)
    project.write("group_vars/web.yml", "flags: [a, b]\ndb_password: sesameseed\nodd: '{{ 1 | theirs }}'\n")
    template = project.write("templates/app.j2", TEMPLATE)

    run = project.run("init", "--ansible", "hosts.ini", "-F", str(lab.ssh_config), "--wait", "0", status=3)

    said = " ".join(run.stdout.split())
    assert "this is Ansible's `become`; to stay the login, write `sudo: false`" in said
    assert "its ansible_connection is winrm" in said
    path = project.folder / "inventory.yaml"
    assert "/etc" in load_inventory(path).agents["web1"].options.watch.files
    path.write_text(path.read_text() + PHASE)
    project.run("lint")

    run = project.run("phase", "app", "--limit", "web1", "--apply", "--patch")

    shipped = "#\n# Ansible managed\n#\na = 192.0.2.11\nb = 192.0.2.11\nlogin sesameseed\n"
    assert web.run("cat /etc/app.conf") == shipped
    assert "sesameseed" not in run.stdout + run.stderr + project.stored_text()

    web.run("sed -i 's/^login/more\\n&/' /etc/app.conf", user="root")
    project.run("pull", "web1:/etc/app.conf", "--apply")

    assert template.read_text() == TEMPLATE.replace("login", "more\nlogin")


def test_what_fifty_hosts_share_is_said_once(tmp_path):
    groups = {"web": [f"web{number}" for number in range(48)], "db": ["db1", "db2"], "new": ["down"]}
    proposals = [Proposal("down", "down", unknown=[Gap("down", WHOLE_AGENT, "refused")])]
    for group, own in {"web": "/var/www", "db": "/srv/dumps"}.items():
        for name in groups[group]:
            each = Proposal(name, name, home=f"/home/{name}", switches=["ports"], left_out={"x": "too large"})
            each.watch = {
                "files": dict.fromkeys(["/etc", own, *["/odd"] * (name == "web7")], ""),
                "services": {},
            }
            each.found, each.kept_bytes, each.records = (
                [f"{len(proposals) + 1} files"],
                len(name),
                f"r/{name}",
            )
            each.allow("It restarts.", {"kind": "service", "match": group})
            proposals.append(each)

    text = inventory_text(proposals, None, ansible=AnsibleSource("hosts", groups))

    listing = {group: {"hosts": names} for group, names in groups.items()}
    inventory = load_inventory(tmp_path / "i.yaml", content=text.encode(), lister=lambda *_: listing)
    for each in proposals[1:]:
        watches = [level.watch for _, level in inventory.levels(inventory.agents[each.name])]
        assert [path for watch in watches for path in watch.files] == list(each.watch["files"])
    assert [level.watch.services for _, level in inventory.levels(inventory.agents["down"])] == [None, None]
    assert [rule.agents for rule in inventory.options.tolerate] == [["web"], ["db"]]
    assert [text.count(word) for word in ("/etc", "/var/www", "too large", "web7", "web30")] == [
        1,
        1,
        1,
        1,
        0,
    ]
    report = InitSummary("i.yaml", "", proposals).text(False)
    assert [report.count(words) for words in ("too large", "will create", "2 to 51 files")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["-i", "hosts.ini"], "run `fleetdeploy init --ansible hosts.ini`"),
        (["hosts.ini"], "put --ansible before it"),
        (["--ansible", "hosts.ini", "web9"], "add other hosts under `agents`"),
    ],
)
def test_a_near_miss_says_what_to_do(project, arguments, advice):
    project.write("hosts.ini", HOSTS)

    assert advice in project.run("init", *arguments, status=2).stderr


def test_lint_doesnt_take_ansibles_variables_for_mistakes(project):
    project.write("templates/app.j2", "{{ listen }} {{ ports | default(1) }}\n")
    project.write(
        "inventory.yaml",
        f"ansible_inventory: hosts\nagents: {{a: {{groups: web, vars: {{port: 1}}}}}}\n{PHASE}",
    )

    assert project.report("lint").json["findings"] == []


def test_lint_fixes_a_template_in_the_tags_of_its_header(project):
    header = "#jinja2: variable_start_string: '[%', variable_end_string: '%]'\n"
    template = project.write("templates/app.j2", header + "{{ .Go /srv/notes-7 }}\n")
    agents = "{a: {groups: web, vars: {notes: /srv/notes-7}}, b: {groups: web, vars: {notes: /srv/notes-8}}}"
    project.write("inventory.yaml", f"agents: {agents}\n{PHASE}")

    project.run("lint", "--fix")

    assert template.read_text() == header + "{{ .Go [% notes %] }}\n"
