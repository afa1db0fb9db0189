import subprocess
import sys

import pytest

from fleetdeploy.inventory.load import load_inventory
from fleetdeploy.inventory.views import FleetView
from fleetdeploy.render.renderer import RenderError

INVENTORY = """
vars:
  level: fleet
  uses: "{{ level }}-{{ agent.name }}"
  workspace: "{{ agent.home }}/w"
  broken: "{{ nowhere }}"
  nothing:
  scalars: [0644, 1.10, 007, no, 22:00, 8080, 0.5, false, "true"]
  same: "{{ scalars }}"
  python: False
  config: {items: mine, api: {token: t0ps3cret}}
groups:
  one: {vars: {level: one, grouped: one}}
  two: {vars: {level: two, grouped: two}}
agents:
  a: {groups: [two, one], vars: {level: own}}
  b: {home: /srv/b, port: 2222, groups: [one, two]}
"""


@pytest.fixture
def render(tmp_path):
    (tmp_path / "inventory.yaml").write_text(INVENTORY)
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/part").write_text("{{ uses }}")

    def render(source, agent="a", assignments=()):
        view = FleetView(load_inventory(tmp_path / "inventory.yaml", assignments))
        (tmp_path / "templates/main").write_bytes(source.encode())
        scope = view.scope(view.inventory.agents[agent], "/asked")
        return view.inventory.renderer.file("main", scope.variables)

    return render


def test_the_last_level_wins_also_inside_other_variables(render):
    assert render("{{ uses }} {{ grouped }}") == "own-a one"
    assert render("{{ uses }} {{ grouped }}", "b") == "two-b two"
    assert render("{{ uses }}", assignments=["level=a=b"]) == "a=b-a"


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("{{ same }}", '["0644", "1.10", "007", "no", "22:00", 8080, 0.5, false, "true"]'),
        ("{{ python }} {{ 'on' if python else 'off' }} {{ scalars[5] + 1 }}", "False off 8081"),
        ("{{ workspace }} {{ fleet.b.workspace }} {{ fleet.b.port }}", "/asked/w /srv/b/w 2222"),
        ("{% for name, other in fleet.items() %}{{ name }}={{ other.level }} {% endfor %}", "a=own b=two "),
        ("{{ scalars[3] }} {{ 'on' if scalars[3] else 'off' }}", "no off"),
        ("{{ config.items }}", "mine"),
        ("{{ nothing | default('d') }}{{ agent.port | default(22) }}{{ 'x' if false }}", "d22"),
        (
            "n=${#a[@]}\n{# note #}${#b} {% raw %}{{.Names}} ${#c}{% endraw %}\n",
            "n=${#a[@]}\n${#b} {{.Names}} ${#c}\n",
        ),
        ("\ufeff#!/bin/sh\r\n{% include 'part' %}\r\n", "#!/bin/sh\nown-a\n"),
        ('{{ "it\'s" | quote }}', "'it'\"'\"'s'"),
    ],
)
def test_what_renders(render, source, output):
    assert render(source) == output


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ workspcae }}", "did you mean `workspace`?"),
        ("{{ agent.hmoe }}", "did you mean `home`?"),
        ("{{ broken }}", "in variable `broken`, `nowhere` is undefined"),
        ("{{ [nowhere] }}", "`nowhere` is undefined"),
        ("{{ [nowhere] | to_json }}", "`nowhere` is undefined"),
        ("{{ nothing }}", "`nothing` is empty"),
        ("{{ none }}", "is empty"),
        ("{{ level.upper }}", "can't be printed"),
        ("{{ fleet.a.workspace }}", "a has no `home`"),
        ("{{ level.__class__ }}", "unsafe"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{% include 'gone' %}", "there is no template `gone`"),
        ("docker ps --format {{.Names}}", "template syntax"),
    ],
)
def test_what_jinja_would_let_through_is_an_error_with_its_line(render, source, message):
    with pytest.raises(RenderError) as raised:
        render(f"first\n{source}")

    assert message in raised.value.what
    assert (raised.value.path.name, raised.value.line) == ("main", 2)


def test_nested_secrets_are_known(render, tmp_path):
    assert FleetView(load_inventory(tmp_path / "inventory.yaml")).secret_values == {"t0ps3cret"}


def test_an_inventory_with_no_template_is_read_without_jinja(tmp_path):
    (tmp_path / "inventory.yaml").write_text("agents: {a: {}}\nvars: {token: x}\nwatch: {files: [app]}\n")
    command = [sys.executable, "-X", "importtime", "-m", "fleetdeploy", "agents"]

    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "fleetdeploy.render.renderer" in imported
    assert "jinja2" not in imported
