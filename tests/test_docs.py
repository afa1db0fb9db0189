"""The manual's examples are real."""

import re
from pathlib import Path

import pytest

from fleetdeploy.inventory.load import load_inventory

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


@pytest.mark.parametrize("example", [block for page in PAGES[1:] for block in blocks(page, "yaml")])
def test_each_yaml_example_is_valid(example, tmp_path):
    if example.startswith("- "):
        example = "phases:\n- name: p\n  steps:\n" + re.sub(r"(?m)^", "  ", example)
    agents = "agents: {a: {groups: [workers, coordinators]}}\n"
    (tmp_path / "inventory.yaml").write_text(agents + example)

    assert load_inventory(tmp_path / "inventory.yaml").agents


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        assert not anchor or re.search(rf"(?mi)^#+ {anchor.replace('-', '[ -]')}$", path.read_text())


def test_the_readmes_first_host_works_as_written(project, lab):
    host = lab.host("myhost")
    (inventory,) = blocks(PAGES[0], "yaml")
    project.write("inventory.yaml", f"{inventory}ssh_config: {lab.ssh_config}\n")
    *clean, diff, undo = [
        line.partition("#")[0].split()[1:] for line in blocks(PAGES[0], "sh")[1].splitlines()
    ]

    for arguments in clean:
        project.run(*arguments)

    assert re.search(r"first +cron +added +hello", project.run(*diff, status=1).stdout)
    assert "date >> hello.log" in host.run("crontab -l")
    project.run(*undo)
    assert "no crontab" in host.run("crontab -l 2>&1 || true")


def test_the_example_inventory_passes_lint(project):
    assert "clean" in project.run("lint", "-i", str(ROOT / "inventory.example.yaml")).stdout
