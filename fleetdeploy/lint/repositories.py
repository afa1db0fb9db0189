"""What sort of repository a file lies in. It asks the disk, so the hook's answer is that of a whole walk."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from fleetdeploy.lint.sources import as_text
from fleetdeploy.model.finding import LintSource

_ANSIBLE_SIGNS = (
    *("ansible.cfg", "group_vars", "host_vars", "galaxy.yml", "site.yml", "playbook.y*ml"),
    *("roles/*/tasks", "playbooks/**/*.y*ml", "tasks/main.y*ml"),
)
_ANSIBLE_TASKS = re.compile(r"(?m)^(?:- | +)hosts: \S|^[ -]+ansible\.builtin\.\w+:|^ +become(?:_user)?: ")
_PLAY = re.compile(r"(?m)^- (?:(?:name: .*\n  )?hosts|import_playbook): \S")
_DOTFILE = re.compile(
    r"(?:\.|dot_)?(?:(?:bash|zsh)rc\w*|vimrc|tmux\.conf|gitconfig|nvim|hypr|i3|sway|fish|emacs\.d|flake\.nix"
    r"|bash_(?:aliases|profile)|zprofile|zshenv|xinitrc|Xresources|bspwm|sxhkd|polybar|waybar|alacritty)"
)
_OF_A_DESKTOP = re.compile(r"\.config|dot_config|[Bb]rewfiles?")
_OF_AN_AGENT = re.compile(
    r"(?:SOUL|HEARTBEAT|MEMORY|TOOLS|IDENTITY|SKILL)\.md|openclaw\.json|\.?(?:openclaw|hermes)|memories"
)
_STACK = re.compile(r"(?ms)^services:.*?^ +image:")
_SERVICES = re.compile(_STACK.pattern + "|^apiVersion: |^  - hosts: ")
_LOGIN = re.compile(r"""\bansible_(?:ssh_)?user(?:=|: +)["']?([\w.-]+)""")
_NAMED = re.compile(r"""(?m)(?:^[ -]+|\{ ?)(?:name|pkg|package): *["']?([\w.-]+)["']?(?:,| *$)""")
_LOADS_VARIABLES = re.compile(r"(?:vars_files|include_vars):.*(?:\n +(?:file: .*|- [^:\n]*$))*", re.MULTILINE)
_SIGNS_OF_STACKS = ("*compose*.y*ml", "*/*compose*.y*ml", "*/*/*/*compose.y*ml", "kubernetes", "k8s")
_MANIFESTS = (
    *("package.json", "Gemfile", "composer.json", "Cargo.toml", "go.mod", "pom.xml"),
    *("pyproject.toml", "setup.py", "requirements.txt"),
)
_YAML = re.compile(r"\.ya?ml(?:\.j2|\.jinja2?|\.te?mpl|\.tpl|\.template)?$")
_OUR_TEMPLATE = re.compile(r"\{\{-? *agent\.")
# A proxy's routes, a certificate, a server's accounts or disks.
_DEPLOYED = re.compile(
    r"(?im)^[^#\n]*(?:traefik\.|caddy|virtual_host|letsencrypt|cloudflared|tailscale|\bPUID\b|external: true"
    r"|\bpr(?:d|od|oduction)\b)|^ +- [\"']?/(?:srv|opt|mnt|home|data|volume\d)/"
)


def top_of(path: str) -> Path:
    file = Path(os.path.abspath(path))
    if file.is_relative_to(Path.cwd()):
        return Path.cwd()
    return next((folder for folder in file.parents if (folder / ".git").exists()), file.parent.parent)


def folders_above(path: str) -> list[Path]:
    """From the file's own to the repository's top."""
    top = top_of(path)
    return [folder for folder in Path(os.path.abspath(path)).parents if folder.is_relative_to(top)]


def path_in_repository(path: str) -> str:
    """With a leading slash. The folders above a repository say nothing about its files."""
    return "/" + (os.path.relpath(path, top_of(path)) if path.startswith("../") else path)


def is_a_play(source: LintSource) -> bool:
    """Or a file of tasks."""
    if not source.path.endswith((".yml", ".yaml")):
        return False
    return "/tasks/" in f"/{source.path}" or bool(_ANSIBLE_TASKS.search(as_text(source.content)))


def is_ansibles(source: LintSource) -> bool:
    return is_a_play(source) or _ansible_folder(source.path) is not None


def _ansible_folder(path: str) -> Path | None:
    """The outermost."""
    return next(filter(_has_signs_of_ansible, reversed(folders_above(path))), None)


@lru_cache(maxsize=4096)
def _has_signs_of_ansible(folder: Path) -> bool:
    if any(any(folder.glob(sign)) for sign in _ANSIBLE_SIGNS):
        return True
    return any(_PLAY.search(text_of(file)) for file in folder.glob("*.y*ml"))


def text_of(file: Path, most_bytes: int = -1) -> str:
    """What can't be read excuses nothing."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return as_text(opened.read(most_bytes))
    return ""


def is_in_a_workspace(source: LintSource) -> bool:
    top = top_of(source.path)
    return _holds(top, _OF_AN_AGENT) or (top / "skills").is_dir() or (top / "memory").is_dir()


def sets_up_servers(source: LintSource) -> bool:
    top = top_of(source.path)
    has_stacks = _holds_stacks(top) and not _holds(top, _DOTFILE)
    return (is_ansibles(source) or has_stacks) and not is_in_a_workspace(source)


def is_for_one_site(source: LintSource) -> bool:
    """Ansible's, a homelab's stacks, dotfiles or an agent's own: its machines all reach the same servers."""
    is_a_site = is_a_desktops(source) or sets_up_servers(source) or is_in_a_workspace(source)
    return is_a_site or _is_a_programs_source(top_of(source.path))


@lru_cache(maxsize=64)
def _is_a_programs_source(top: Path) -> bool:
    """Its servers and accounts are part of it, as a site's are."""
    return any(os.path.exists(top / name) for name in _MANIFESTS) and not _goes_to_agents(top)


def _goes_to_agents(top: Path) -> bool:
    templates = (path for path in near_the_top(top) if path.suffix == ".j2")
    return any(_OUR_TEMPLATE.search(text_of(path)) for path in templates)


def is_a_desktops(source: LintSource) -> bool:
    top = top_of(source.path)
    return _holds(top, _DOTFILE) or _holds(top, _OF_A_DESKTOP)


@lru_cache(maxsize=64)
def near_the_top(top: Path) -> list[Path]:
    return [path for depth in ("*", "*/*", "*/*/*") for path in top.glob(depth)]


@lru_cache(maxsize=64)
def _holds(top: Path, name: re.Pattern[str]) -> bool:
    return any(name.fullmatch(path.name) for path in near_the_top(top))


@lru_cache(maxsize=64)
def _holds_stacks(top: Path) -> bool:
    """Or images, plays or Terraform. Beside fleetdeploy's own templates, they go to agents like the rest."""
    files = near_the_top(top)
    if _goes_to_agents(top):
        return False
    if _has_signs_of_ansible(top / "ansible") or any(any(top.glob(sign)) for sign in _SIGNS_OF_STACKS):
        return True
    if any(path.name in ("Dockerfile", "Vagrantfile") or path.suffix == ".tf" for path in files):
        return True
    texts = (text_of(path) for path in files if _YAML.search(path.name))
    return any(_SERVICES.search(text) or _PLAY.search(text) for text in texts)


def is_in_a_local_stack(source: LintSource) -> bool:
    """It is a Compose file or lies with one, and nothing says that the stack runs on a server."""
    if is_ansibles(source) or is_in_a_workspace(source):
        return False
    top, file, text = top_of(source.path), Path(os.path.abspath(source.path)), as_text(source.content)
    folders = (each for each in file.parents if each == file.parent or top in each.parents)
    nearest = next(filter(None, (list(folder.glob("*compose*.y*ml")) for folder in folders)), [])
    stacks = [text] if _STACK.search(text) else list(map(text_of, nearest))
    return bool(stacks) and not any(map(_DEPLOYED.search, [path_in_repository(source.path), *stacks]))


def is_in_a_browsers_profile(source: LintSource) -> bool:
    return any(map(_is_a_profile, folders_above(source.path)))


@lru_cache(maxsize=4096)
def _is_a_profile(folder: Path) -> bool:
    """Chromium's or Firefox's."""
    return any(os.path.exists(folder / name) for name in ("Local State", "compatibility.ini"))


def is_an_application(source: LintSource) -> bool:
    """The whole repository goes into an image."""
    return (top_of(source.path) / "Dockerfile").exists()


def is_a_product(source: LintSource) -> bool:
    """An application that is published for others to run, or a copy of one."""
    return is_an_application(source) and (top_of(source.path) / "CONTRIBUTING.md").exists()


def goes_into_an_image(source: LintSource) -> bool:
    """It lies beside or below a Dockerfile, other than one at the top."""
    return any((folder / "Dockerfile").exists() for folder in folders_above(source.path)[:-1])


def logins_of_ansible(source: LintSource) -> set[str]:
    """The accounts that its inventories log in as, in lower case."""
    folder = _ansible_folder(source.path)
    return _logins(folder) if folder else set()


@lru_cache(maxsize=64)
def _logins(folder: Path) -> set[str]:
    files = (file for name in ("*.y*ml", "*.ini", "hosts", "inventory") for file in folder.rglob(name))
    return {name.lower() for file in files for name in _LOGIN.findall(text_of(file))}


def accounts_made(text: str) -> set[str]:
    by_ansible = re.findall(
        r"""\buser:\s*\{?\s*(?:\w+(?:=\S*+|:.*+)\s++){0,4}?name[:=] *["']?([\w.-]+)""", text
    )
    by_nix = re.findall(r"\busers\.users\.([\w-]+)\s*=\s*\{[^}]{0,300}isSystemUser", text)
    commands = re.findall(r"\b(?:useradd|adduser)((?: +[^\s;&|>]+)+)", text)
    is_for_cloud_init = text.startswith("#cloud-config")
    by_cloud_init = re.findall(r"(?m)^(?: *- name|  username): *([\w.-]+)", text) if is_for_cloud_init else []
    return {
        *by_ansible,
        *by_nix,
        *by_cloud_init,
        *(word.strip("\"'") for command in commands for word in command.split()),
    }


def accounts_of_ansible(source: LintSource) -> set[str]:
    """Those that Ansible makes on every host, and the namesakes of this file and its role."""
    if not is_ansibles(source):
        return set()
    folder = _ansible_folder(source.path)
    parts = path_in_repository(source.path).split("/")
    namesakes = {*parts, *(word for part in parts for word in re.split(r"[._-]", part))}
    return namesakes | (_managed_by_ansible(folder) if folder else set())


def is_loaded_as_variables(source: LintSource) -> bool:
    folder = _ansible_folder(source.path)
    return folder is not None and Path(source.path).name in _files_of_variables(folder)


@lru_cache(maxsize=64)
def _files_of_variables(folder: Path) -> set[str]:
    loads = (load for file in folder.rglob("*.y*ml") for load in _LOADS_VARIABLES.findall(text_of(file)))
    return {name for load in loads for name in re.findall(r"[\w.-]+\.ya?ml", load)} - {
        "main.yml",
        "main.yaml",
    }


@lru_cache(maxsize=64)
def _managed_by_ansible(folder: Path) -> set[str]:
    """What it names as a user, a package or a service. A package or a service brings its account."""
    texts = map(text_of, folder.rglob("*.y*ml"))
    return {name for text in texts for name in (*accounts_made(text), *_NAMED.findall(text))}
