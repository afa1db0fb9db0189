"""Well-known files of dependencies that have no reader. A change of one is unknown, never "no change"."""

import json
import posixpath
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from fleetdeploy.deps import pairs
from fleetdeploy.deps.trees import FileTree
from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import is_lock_path, plain_yaml, shape
from fleetdeploy.formats.locks.shape import lock_text
from fleetdeploy.regex import regex

# Each manifest with the locks that speak for it.
_MANIFESTS = {
    "package.json": r"(?:package-lock|npm-shrinkwrap)\.json|pnpm-lock\.yaml|(?:yarn|bun|deno)\.lockb?",
    "pnpm-workspace.yaml": r"pnpm-lock\.yaml",
    **dict.fromkeys(("pyproject.toml", "setup.py", "setup.cfg"), r"(?:uv|poetry|pdm|pixi)\.lock|pylock\..*"),
    "Pipfile": r"Pipfile\.lock",
    "Cargo.toml": r"Cargo\.lock",
    "Gemfile": r"Gemfile\.lock",
    "gems.rb": r"gems\.locked",
    "composer.json": r"composer\.lock",
    "flake.nix": r"flake\.lock",
}
_PYTHONS = ("pyproject.toml", "setup.py", "setup.cfg")
_OTHERS = regex(
    r"""(?x)(?:^|/)(?:
      [^/]*\.(?:gradle|gradle\.kts|versions\.toml|sbt|cabal|opam|nimble|rockspec|gemspec|podspec|nuspec)
    | [^/]*\.(?:cs|fs|vb)proj | Directory\.[\w.]+\.(?:props|targets)
    | (?:Packages|Versions|Dependencies)\.props | packages\.config | paket\.dependencies
    | global\.json | dotnet-tools\.json | Brewfile
    | pom\.xml | ivy\.xml | (?:gradle|gradle-wrapper|maven-wrapper|versions)\.properties
    | deps\.edn | project\.clj | mix\.exs | rebar\.config | gleam\.toml
    | pubspec\.yaml | Podfile | Cartfile | Package(?:@[\w.-]+)?\.swift
    | (?:environment|conda)(?:[-_.][\w.-]+)?\.ya?ml | pixi\.toml | aqua\.ya?ml | Berksfile | Puppetfile
    | [^/]*requirements[^/]*\.in | requirements/[^/]*\.in
    | \.pre-commit-config\.ya?ml | \.?mise(?:\.\w+)?\.toml | \.?mise/config\.toml
    | \.sdkmanrc | rust-toolchain(?:\.toml)? | MODULE\.bazel | WORKSPACE(?:\.bazel)?
    | deno\.jsonc? | bower\.json | elm\.json | jsonnetfile\.json | vcpkg\.json
    | conanfile\.(?:txt|py) | stack\.yaml | cpanfile | shard\.yml | build\.zig\.zon | Manifest\.toml
    | \.?devcontainer\.json | devbox\.json | n(?:ix|pins)/sources\.json | [^/]*\.pkr\.hcl
    | [^/]*\.env | \.env\.(?!example|sample|template|dist)[^/]*
    )\Z"""
)
_DEPENDENCY_KEY = regex(
    r"(?i)dependenc|^require|overrides|resolutions|^catalogs?$|packages$|^sources?$|^patch$|^replace$"
)
_MISE = regex(r"mise(?:\.\w+|/config)?\.toml\Z")
_MISE_KEY = regex(r"^(?:tools|plugins|(?:tool_)?alias)$")
_HOOK_KEY = regex(r"^additional_dependencies$|language_version$")
_PROGRAMS = (".jsonnet", ".libsonnet", ".cue", ".nomad", ".container")
# Of files that are mostly about something else, the lines that count. By name, or else by ending.
_VERSION_SETTING = r"(?i)^[^#=]*(?:version|_tag|image|^tag)\w*\s*="
_LINES = {
    ".env": _VERSION_SETTING,
    "gradle.properties": _VERSION_SETTING,
    "pnpm-workspace.yaml": r": +\S",
    **dict.fromkeys(_PROGRAMS, r"""(?i)(?:version|revision|\btag|image)["']?\s*[=:]+\s*["']?\S*\d"""),
    ".gemspec": r"""dependency|^\s*["'][~<>=]""",
    ".nix": r"""\b(?:rev|tag|image)\s*=\s*"\S*\d""",
    "flake.nix": r"\burl\s*=|\b(?:ref|rev)\s*=",
    **dict.fromkeys(("setup.py", "setup.cfg"), r"""[=<>~!]= ?\d|require|^\s+["']?[\w.\[\]-]+["']?,?$"""),
}
# These names are also given to files of settings.
_MARKS = {
    "environment": r"(?m)^dependencies:",
    "conda": r"(?m)^(?:dependencies|package):",
    "stack": r"(?m)^(?:resolver|snapshot):",
    "aqua": r"(?m)^(?:packages|registries):",
}
_NO_READER = "changed, and lists dependencies in a format that is not read"


def is_known(path: str) -> bool:
    return (
        posixpath.basename(path) in _MANIFESTS
        or path.endswith((*_PROGRAMS, ".nix"))
        or bool(_OTHERS.search(path))
    )


def changes(changed: Collection[str], before: FileTree, after: FileTree) -> Iterator[tuple[str, str]]:
    """Those among the changed paths that no lock speaks for, each with why it is unknown."""
    locks, locked = _locks(before, after), {}
    for path in sorted(filter(is_known, changed)):
        is_manifest = posixpath.basename(path) in _MANIFESTS or path.endswith((".in", ".gemspec"))
        own = [lock for lock in locks if is_manifest and _speaks_for(lock, path, lock in changed)]
        with suppress(FormatError):
            if _declared(path, before, bool(own)) == _declared(path, after, bool(own)):
                continue
        if not own:
            yield path, "changed its dependencies, and has no lock beside it" if is_manifest else _NO_READER
        elif path in after.paths:  # where only its lock goes, the lock's packages are shown as removed
            locked[path] = own
    if locked:
        from fleetdeploy.deps.stale import unfollowed  # slow to import

        yield from unfollowed(locked, changed, before, after)


def has_lock(manifest: str, changed: Collection[str], before: FileTree, after: FileTree) -> bool:
    return any(_speaks_for(lock, manifest, lock in changed) for lock in _locks(before, after))


def _locks(before: FileTree, after: FileTree) -> list[str]:
    return sorted(path for path in {*before.paths, *after.paths} if is_lock_path(path) or "lock" in path[-9:])


def _speaks_for(lock: str, manifest: str, has_changed: bool) -> bool:
    """A lock above it may be another project's, so it has to have changed too."""
    (home, lock_name), (folder, name) = posixpath.split(lock), posixpath.split(manifest)
    is_above = has_changed and f"{folder}/".startswith(posixpath.join(home, ""))
    if name.endswith(".in") or (name in _PYTHONS and lock.endswith(".txt")):
        is_near = folder in (home, home.removesuffix("requirements").rstrip("/"))
        return lock == f"{manifest.removesuffix('.in')}.txt" or (
            has_changed and is_near and lock.endswith(".txt")
        )
    return (home == folder or is_above) and bool(
        re.fullmatch(_MANIFESTS.get(name, _MANIFESTS["Gemfile"]), lock_name)
    )


def _declared(path: str, tree: FileTree, is_locked: bool) -> object:
    """As much of the file as may be about dependencies. It is compared, and never shown."""
    name, text = posixpath.basename(path), lock_text(tree.read(path) or b"")
    if name in ("setup.py", "setup.cfg") and "require" not in text:
        return []
    ending = ".env" if name.startswith(".env.") else posixpath.splitext(name)[1]
    if counts := _LINES.get(name) or _LINES.get(ending):
        return [line.strip() for line in text.split("\n") if re.search(counts, line[:500])]
    if name in _MANIFESTS and name.endswith((".json", ".toml", "Pipfile")):
        with suppress(ValueError, RecursionError):
            top = json.loads(text or "{}") if name.endswith(".json") else tomllib.loads(text)
            if name == "pyproject.toml" and not is_locked:
                pairs.drop_exact_pins(text, top)
            return dict(_tables(top, _DEPENDENCY_KEY))
    if _MISE.search(path):
        with suppress(ValueError, RecursionError):
            return dict(_tables(tomllib.loads(text), _MISE_KEY))
    if name.startswith(".pre-commit-config"):  # each `rev` is read
        return sorted(map(repr, _of_hooks(plain_yaml.documents(text))))
    mark = _MARKS.get(re.split(r"[-_.]", name)[0], "") if name.endswith((".yml", ".yaml")) else ""
    lines = map(str.strip, text.split("\n") if re.search(mark, text) else ())
    return [line for line in lines if line and not line.startswith(("# ", "// "))]


def _of_hooks(documents: list[Any]) -> Iterator[object]:
    for top in (shape.table(document, "the top level") for document in documents):
        hooks = (hook for entry in shape.tables(top, "repos") for hook in shape.tables(entry, "hooks"))
        for holder in (top, *hooks):
            for key in filter(_HOOK_KEY.search, holder):
                told = holder[key].values() if isinstance(holder[key], dict) else holder[key]
                yield [each for each in told if isinstance(each, str)]


def _tables(
    value: object, keys: re.Pattern[str], route: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], object]]:
    for key, child in value.items() if isinstance(value, dict) else ():
        if not keys.search(key):
            yield from _tables(child, keys, (*route, key))
        elif child and "scripts" not in route:
            is_table = isinstance(child, dict)
            if told := {name: each for name, each in child.items() if each != []} if is_table else child:
                yield (*route, key), told
