"""What infrastructure repositories bump, through `deps diff`."""

import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetdeploy.deps import trees
from fleetdeploy.deps.changes import Policy, between_trees, is_needed
from fleetdeploy.deps.trees import FileTree
from fleetdeploy.formats.locks import lock_paths, read_lock
from fleetdeploy.report.commands.deps import DependencyDiff

A, B = "a1" * 20, "b2" * 20
WORKFLOW = ".github/workflows/ci.yml"
POD = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  template:\n    spec:\n      containers:\n"


def flake(ref="nixos-unstable", modified=1700000000, rev=A):
    place = {"type": "github", "owner": "acme", "repo": "pkgs"}
    node = {"locked": {**place, "rev": rev, "lastModified": modified}, "original": {**place, "ref": ref}}
    nodes = {"root": {"inputs": {"pkgs": "pkgs_2", "alias": ["pkgs"]}}, "pkgs_2": node}
    return json.dumps({"nodes": nodes, "root": "root", "version": 7})


# Each has VERSION where it pins the name.
PINS = [
    ("compose.yaml", "services:\n  db:\n    image: library/postgres:VERSION\n", "postgres"),
    ("docker-compose.prod.yml", "services:\n  db: {image: 'r.example:5000/db:${TAG:-VERSION}'}\n", "r.example:5000/db"),
    ("stack.yml", "x-a: &a {image: 'app:VERSION'}\nservices:\n  a: {<<: *a, ports: !reset []}\n", "app"),
    ("Dockerfile", "ARG V=VERSION\nFROM --platform=$P \\\n  node:${V} AS build\nFROM build\nFROM scratch\n", "node"),
    ("a.Dockerfile", "FROM b\nRUN <<EOF\nfrom os import x\nEOF\nCOPY --from=r.example/uv:VERSION / /\n", "r.example/uv"),
    ("Containerfile", "FROM b\nARG HELM_VERSION=VERSION\n", "HELM_VERSION"),
    ("Dockerfile.ci", "FROM b\n# renovate: datasource=github-tags depName=acme/kit\nENV KIT=VERSION\n", "acme/kit"),
    ("k8s/web.yaml", f"a: b\n---\n{POD}      - {{name: web, image: 'nginx:VERSION'}}\n", "nginx"),
    ("templates/web.yaml", f"{{{{- if .on }}}}\n{POD}      - name: {{{{ .n }}}}\n        image: nginx:VERSION\n{{{{- end }}}}\n", "nginx"),
    ("web.yml.j2", "{% if a %}\nb: 1\n{% else %}\nb: 2\n{% endif %}\nimage: nginx:VERSION\n", "nginx"),
    ("kustomization.yaml", "images:\n- {name: app, newName: r.example/app, newTag: VERSION}\n", "r.example/app"),
    ("kustomization.yaml", "resources:\n- https://git.example/a/b//c?ref=VERSION\n", "git.example/a/b/c"),
    ("kustomization.yaml", "helmCharts:\n- {name: cilium, version: VERSION}\n", "cilium"),
    ("values.yaml", "image:\n  registry: r.example\n  repository: app\n  tag: VERSION\n", "r.example/app"),
    ("values.yaml", "server:\n  image:\n    tag: VERSION\n", "server.image"),
    ("release.yaml", "kind: HelmRelease\nspec:\n  chart:\n    spec: {chart: loki, version: VERSION}\n", "loki"),
    ("oci.yaml", "kind: OCIRepository\nspec:\n  url: oci://r.example/loki\n  ref: {tag: VERSION}\n", "r.example/loki"),
    ("app.yaml", "spec:\n  source: {repoURL: 'https://c.example', chart: loki, targetRevision: VERSION}\n", "loki"),
    (WORKFLOW, "jobs:\n  a:\n    steps:\n    - uses: ./own\n    - uses: acme/checkout@VERSION\n", "acme/checkout"),
    (WORKFLOW, f"jobs:\n  a:\n    uses: acme/ci/a.yml@{A} # VERSION\n", "acme/ci/a.yml"),
    ("app.yaml", "helm:\n  values: |\n    image:\n      repository: app\n      tag: VERSION\n", "app"),
    ("node.yaml", "kubelet: r.example/kubelet:VERSION # a container\n", "r.example/kubelet"),
    ("a.tfvars", 'talos = "VERSION" # renovate: github-releases=acme/talos\nport = "1"\n', "acme/talos"),
    (WORKFLOW, f"jobs:\n  a:\n    uses: acme/b@{A} # v1 VERSION\n", "acme/b"),
    (WORKFLOW, "jobs:\n  a: {runs-on: ubuntu-VERSION}\n", "ubuntu"),
    (WORKFLOW, "jobs:\n  a:\n    steps: [{uses: a/b@v1, with: {node-version: VERSION}}]\n", "node"),
    ("Chart.yaml", "name: shop\nversion: VERSION\nappVersion: VERSION\n", "shop"),
    ("main.tf", 'terraform {\n  required_version = "< VERSION"\n}\n', "hashicorp/terraform"),
    ("db.tf", 'resource "a" "db" {\n  engine_version = "VERSION"\n}\n', "db/engine_version"),
    (".gitlab-ci.yml", "test:\n  image: python:VERSION\n", "python"),
    ("requirements.yml", "collections:\n- acme.other\n- {name: acme.general, version: VERSION}\n", "acme.general"),
    ("roles/requirements.yml", "- {src: 'https://git.example/a/ntp.git', version: VERSION}\n", "ntp"),
    ("roles/web/defaults/main.yml", "web_version: 'VERSION'\nweb_port: 80\n", "web_version"),
    (".terraform.lock.hcl", 'provider "r.example/acme/aws" {\n  version = "VERSION"\n  hashes = [\n    "h1:a=",\n  ]\n}\n', "acme/aws"),
    ("main.tf", 'module "a" {\n  x = "${f("}")}" # {\n  source = "acme/vpc/aws"\n  version = "VERSION"\n}\n', "acme/vpc/aws"),
    ("main.tf", 'terraform {\n required_providers {\n  aws = { source = "acme/aws", version = "VERSION" }\n }\n}\n', "acme/aws"),
    ("Chart.lock", "dependencies:\n- {name: redis, repository: 'oci://r.example', version: VERSION}\ndigest: sha256:0\n", "redis"),
    ("flake.lock", flake("VERSION"), "pkgs"),
    ("a.yaml", "m:\n- # renovate: depName=o/r\n  https://git.example/o/r/download/vVERSION/x.yaml\n", "o/r"),
    ("a.yaml", "m:\n# renovate: depName=o/r\n- https://10.0.0.1/r-VERSION.tar.gz\n", "o/r"),
    ("kustomization.yaml", "resources:\n# renovate: depName=o/r\n- https://git.example/o/r/vVERSION/x.yaml\n", "git.example/o/r/x.yaml"),
    ("inventory.yml", "all:\n  vars:\n    k3s_version: vVERSION\n", "k3s_version"),
    ("inventory.yml", "all:\n  hosts:\n    a: {k3s_version: VERSION}\n", "k3s_version"),
    ("inventory/prod/hosts.ini", "[a]\nb\n[a:vars]\nk3s_version = VERSION\n", "k3s_version"),
    ("hosts", "[a]\nb port=1 k3s_version=VERSION\n", "k3s_version"),
    ("group_vars/all", "k3s_version: VERSION\n", "k3s_version"),
    ("site.yml", "- hosts: all\n  vars:\n    app_version: VERSION\n", "app_version"),
    ("site.yml", "- hosts: all\n  vars:\n    # renovate: depName=o/r\n    app_version: VERSION\n", "o/r"),
    ("roles/a/tasks/main.yml", "- unarchive: {src: 'https://git.example/o/r/releases/download/vVERSION/r.VERSION.tgz'}\n", "git.example/o/r"),
    ("a.yml", "- get_url: {url: 'https://u:p@git.example/o/r/releases/download/vVERSION/r?token=t'}\n", "git.example/o/r"),
    (".ruby-version", "ruby-VERSION\n", "ruby"),
    ("web/.nvmrc", "\ufeffvVERSION\r\n", "node"),
    (".tool-versions", "# tools\nhelm VERSION\njq 1.7", "helm"),
    (".pre-commit-config.yaml", "repos:\n- {repo: 'https://git.example/a/b', rev: vVERSION, hooks: [{id: a}]}\n", "git.example/a/b"),
]  # fmt: skip


def diff(before, after, fail_on="major"):
    sides = ({path: text.encode() for path, text in files.items()} for files in (before, after))
    old, new = (FileTree(list(filter(is_needed, files)), files.get) for files in sides)
    return between_trees(old, new, "", Policy.of([fail_on], []))


def bumped(path, text, old, new, fail_on="major"):
    return diff(
        *({path: text.replace("VERSION", each).replace(f"_{each}", "_VERSION")} for each in (old, new)),
        fail_on,
    )


def moves(report):
    return [(each.key, move.what, move.level) for each in report.agents[0].changes for move in each.moves]


@pytest.mark.parametrize(("path", "text", "name"), PINS)
def test_a_major_fails_and_a_minor_passes(path, text, name):
    major, minor = (bumped(path, text, "1.9.0", new) for new in ("2.0.0", "1.10.0"))

    assert (major.verdict, moves(major)) == ("failed", [(name, "upgraded", "major")])
    assert (minor.verdict, moves(minor)) == ("clean", [(name, "upgraded", "minor")])
    assert major.agents[0].changes[0].record["direct"]


@pytest.mark.parametrize(
    ("old", "new", "what", "level"),
    [
        ("9-alpine", "16-alpine", "upgraded", "major"),
        ("16-alpine", "16-slim", "changed", "patch"),
        ("3.11.8-slim-bullseye", "3.11.15-slim-bookworm", "upgraded", "major"),
        ("3.11.8-bookworm", "3.11.15-bookworm", "upgraded", "patch"),
        ("3.12-alpine3.9", "3.12-alpine3.20", "upgraded", "patch"),
        ("v1.10", "v1.2", "downgraded", "minor"),
        ("1.2.0-rc1", "1.2.0", "upgraded", "patch"),
        ("2024.10.1", "2025.1.0", "upgraded", "minor"),
        ("RELEASE.2024-12-01T10-00-00Z", "RELEASE.2025-01-02T09-00-00Z", "upgraded", "minor"),
        ("bookworm-20250101", "trixie-20250201", "upgraded", "major"),
        ("1.2-9f00abc", "1.2-1e00abc", "changed", "patch"),
        ("16", "latest", "changed", None),
        ("1f00abc", "1e00abc", "changed", None),
        (f"latest@sha256:{A}", f"latest@sha256:{B}", "commit", None),
    ],
)
def test_the_order_of_tags(old, new, what, level):
    assert moves(bumped(*PINS[0][:2], old, new)) == [("postgres", what, level)]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("compose.yaml", "services:\n  a: {image: 'x/y:1'}\n  b: {image: 'x/y:2'}\n  c: {image: 'x/y:VERSION'}\n"),
        ("Dockerfile", "FROM x/y:1\nFROM x/y:2\nFROM x/y:VERSION\n"),
        (WORKFLOW, "jobs:\n  a:\n    steps: [{uses: x/y@1}, {uses: x/y@2}, {uses: x/y@VERSION}]\n"),
        ("a.yaml", POD + "      - {name: a, image: 'x/y:1'}\n      - {name: b, image: 'x/y:2'}\n      - {name: c, image: 'x/y:VERSION'}\n"),
    ],
)  # fmt: skip
def test_each_use_is_followed_by_itself(path, text):
    assert moves(bumped(path, text, "1", "2")) == [("x/y", "upgraded", "major")]


@pytest.mark.parametrize(
    ("new", "verdict"), [("~> 5.2", "clean"), (">= 5.1", "failed"), (">= 5.1, < 6", "failed")]
)
def test_a_range_that_opens_may_be_a_major(new, verdict):
    text = 'module "a" {\n  source = "a/b/c"\n  version = "VERSION"\n}\n'
    assert bumped("main.tf", text, "~> 5.1", new).verdict == verdict


def test_a_commit_with_no_comment_may_be_a_major():
    assert bumped(WORKFLOW, "jobs: {a: {uses: x/y@VERSION}}", A, B).verdict == "failed"


def test_a_flakes_input_goes_by_its_date_and_its_branch():
    def between(old, new):
        return moves(diff({"flake.lock": old}, {"flake.lock": new}))

    assert between(flake(), flake(modified=1710000000, rev=B)) == [("pkgs", "upgraded", "minor")]
    assert between(flake(), flake(modified=1699999999, rev=B)) == [("pkgs", "downgraded", "patch")]
    assert between(flake("nixos-24.11"), flake("nixos-25.05", rev=B)) == [("pkgs", "upgraded", "major")]


@pytest.mark.parametrize(
    ("path", "text", "verdict"),
    [
        ("site.yaml", "image: logo-VERSION.png\nversion: VERSION\n", "clean"),
        ("broken.yaml", "image: [VERSION\n", "clean"),
        ("chart/templates/a.yaml", "apiVersion: v1\n{{ if .a }}image: {{ .b }}\n a: VERSION: {{ end }}\n", "clean"),
        ("tasks/requirements.yml", "- {name: Install VERSION, apt: {name: git}}\n", "clean"),
        (".github/workflows/update-flake-lock.yml", "name: VERSION\n", "clean"),
        ("environment.yml", "region: VERSION\n", "clean"),
        ("package.json", '{"version": "VERSION", "dependencies": {"ms": "^2"}}', "clean"),
        (".env", "PASSWORD=VERSION\n", "clean"),
        ("compose.yaml", "services: [VERSION\n", "unknown"),
        ("compose.yaml", "services:\n  a:\n    image:\xa0a:VERSION\n", "unknown"),
        ("web.yaml", POD + "      - {image: nginx:VERSION\n", "unknown"),
        (".terraform.lock.hcl", 'provider "a/b/c" {\n  version = "VERSION"\n', "unknown"),
        ("Chart.lock", "dependencies:\n- {name: a, version: VERSION}\n", "unknown"),
        ("conda-lock.yml", "package: [{name: a, version: VERSION}]\n", "unknown"),
        ("environment.yml", "dependencies: [numpy=VERSION]\n", "unknown"),
        ("package.json", '{"dependencies": {"ms": "^VERSION"}}', "unknown"),
        ("pyproject.toml", '[project]\ndependencies = ["idna>=VERSION"]\n', "unknown"),
        ("a.libsonnet", "a.new(targetRevision='VERSION')", "unknown"),
        ("a.libsonnet", "a.new(replicas=VERSION)", "clean"),
        ("a.container", "[Container]\nImage=r.example/a:VERSION\n", "unknown"),
        (".mise.toml", "[env]\nA = 'VERSION'\n", "clean"),
        (".mise.toml", "[tools]\nnode = 'VERSION'\n", "unknown"),
        (".pre-commit-config.yaml", "repos: [{repo: local, hooks: [{id: a, args: [VERSION]}]}]", "clean"),
        (".pre-commit-config.yaml", "repos: [{repo: local, hooks: [{additional_dependencies: [aVERSION]}]}]", "unknown"),
        (".python-version", "<<<<<<< VERSION\n", "unknown"),
        ("setup.cfg", "[flake8]\nignore =\n  EVERSION\n", "clean"),
        *((path, "DB_TAG=VERSION\n", "unknown") for path in (".env", "a/versions.env", ".env.prod")),
        (".env.prod", "PASSWORD=VERSION\n", "clean"),
        ("roles/a/defaults/main.yml", "a_version: release-VERSION\n", "failed"),
        ("roles/a/defaults/main.yml", "a_version: stable-xVERSION\n", "failed"),
        ("roles/a/defaults/main.yml", "a_version: 1\nauth_tag: tok_9Zq7Lm2Xw9Rt4VVERSION\n", "clean"),
        ("a.yml", "- get_url: {url: 'https://git.example/o/r/releases/download/vVERSION/r'}\n", "failed"),
        ("hosts", "[a]\nb a_version=frr-VERSION\n", "failed"),
        *((path, "a VERSION\n", "unknown") for path in ("gradle/libs.versions.toml", "a/build.gradle.kts", "pom.xml")),
        *((path, "a VERSION\n", "unknown") for path in ("a.csproj", "mix.exs", "pubspec.yaml", "Podfile", "Gemfile")),
        *((path, "a VERSION\n", "unknown") for path in ("Package.resolved", ".pre-commit-config.yaml", ".sdkmanrc")),
    ],
)  # fmt: skip
def test_other_files(path, text, verdict):
    assert bumped(path, text, "1", "2", "any").verdict == verdict


@pytest.mark.parametrize(
    ("manifest", "locked", "verdict"),
    [("Gemfile", "1", "clean"), ("a/Gemfile", "2", "clean"), ("a/Gemfile", "1", "unknown")],
)
def test_a_lock_speaks_for_the_manifest_beside_it_and_if_it_changed_for_those_below(
    manifest, locked, verdict
):
    lock = "GEM\n  specs:\n    a (1.{})\n\nDEPENDENCIES\n  a\n"
    before = {manifest: "gem 'a'", "Gemfile.lock": lock.format(1)}
    assert diff(before, {manifest: "gem 'a', '>= 1'", "Gemfile.lock": lock.format(locked)}).verdict == verdict


def test_no_login_is_shown():
    url = "https://me:hunter2x@git.example/a.git"
    files = {
        "requirements.yml": f"- {{src: '{url}', version: v1}}\n",
        "kustomization.yaml": f"resources: ['{url}?ref=v1&token=hunter2x']\nimage: me:hunter2x@r.example/a:1\n",
        "main.tf": f'module "a" {{\n source = "git::{url}?sshkey=hunter2x@hunter2x&ref=v1"\n}}\n',
    }
    report = diff({}, files)

    assert len(report.agents[0].changes) == 3
    assert "hunter2x" not in DependencyDiff(report).json()


def test_a_snapshot_finds_none_of_them_but_reads_one_that_is_named():
    assert lock_paths(path for path, _, _ in PINS) == []
    assert [each.name for each in read_lock("/srv/compose.yaml", PINS[0][1].encode()).packages] == [
        "postgres"
    ]


def test_aliases_can_not_make_it_run_on():
    levels = "".join(f"a{at + 1}: &a{at + 1} [*a{at}, *a{at}, *a{at}]\n" for at in range(30))
    assert diff({}, {"compose.yaml": f"a0: &a0 x\n{levels}"}).verdict == "unknown"


@settings(deadline=None, max_examples=200)
@given(
    st.sampled_from(PINS),
    st.integers(0, 160),
    st.integers(0, 9),
    st.text("[]{}\"':@$<-#\\/\n 1a", max_size=5),
)
def test_any_edit_gives_a_report(pin, start, length, inserted):
    path, text, _ = pin
    report = diff({path: text}, {path: text[:start] + inserted + text[start + length :]})
    assert json.loads(DependencyDiff(report).json())["verdict"] in ("clean", "failed", "unknown")


def test_git_is_asked_only_for_the_files_that_changed(tmp_path, monkeypatch):
    for name in "abc":
        (tmp_path / f"{name}.yaml").write_text(f"image: {name}:1\n")
    commit = "git init -q; git add .; git -c user.name=t -c user.email=t commit -qm start"
    subprocess.run(["sh", "-ec", commit], cwd=tmp_path, check=True)
    (tmp_path / "a.yaml").write_text("image: a:2\n")
    (tmp_path / "b.yaml").write_bytes(b"image: b:1\r\n")
    _, tree = trees.merge_base(tmp_path, "HEAD", is_needed)
    asked, git = [], trees.git
    monkeypatch.setattr(trees, "git", lambda *words, **more: asked.append(words) or git(*words, **more))

    assert [tree.read(path) for path in tree.paths] == [b"image: a:1\n", b"image: b:1\n", b"image: c:1\n"]
    assert len(asked) == 1
