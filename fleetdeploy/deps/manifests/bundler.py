"""Each Gemfile against its lock. A Gemfile is a program, so only what it says in so many words counts."""

import re
from collections.abc import Iterator

from fleetdeploy.deps.manifests.checker import OTHER_RANGE, Checker, Dependency, by_name
from fleetdeploy.deps.manifests.ranges import ReleaseRange, gem_range
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex
from fleetdeploy.text import decode_file

GEMFILES = {"Gemfile": "Gemfile.lock", "gems.rb": "gems.locked"}
_ANY_GEM = regex(r"\s*gem(?:spec)?\b")
_GEM = regex(r"""\s*gem[ (]\s*["']([\w.-]+)["']((?:\s*,\s*["'][^"'#]*["'])*)(.*)""")
# Under these, every `gem` line runs.
_PLAIN_BLOCK = regex(r"\s*(?:group|platforms?|source|git|github|path|install_if)\b.*\bdo$")
_BLOCK = regex(r"\s*(?:if|unless|case|while|def|begin|\w+ = (?:if|case|begin))\b|.*\bdo(?: \|.*\|)?$")
_MORE_GEMS = regex(
    r"\b(?:gemspec|eval_gemfile|eval|instance_eval|load|plugin|require_relative|send)\b"
    r"|\bgem[ (]\s*(?:[^\s\"']|\"[^\"]*#)"
)
_SOURCE = regex(r"\b(?:git|github|path|source|branch|tag|ref)(?::|\s*=>)")
_LAYOUT = regex(r"\s*(?:$|end$|group\b)")
_MEND = "run `bundle lock`"


def check_bundler(checker: Checker) -> None:
    for name, lock_name in GEMFILES.items():
        for path in checker.named(name):
            with checker.reading(path):
                _check(checker, path, path.removesuffix(name) + lock_name)


def _code(content: bytes) -> list[str]:
    lines = decode_file(content, "replace").split("\n")
    return [re.sub(r"(?:^|\s)#(?!\{).*", "", line).rstrip() for line in lines]


def unchecked_lines(content: bytes) -> set[str]:
    """Those that may choose a gem or its source, and that are not held against the lock."""
    lines = _code(content)
    plain = {one.line for one in _dependencies("", lines) if one.versions}
    return {
        line.strip()
        for number, line in enumerate(lines, 1)
        if _SOURCE.search(line) or (number not in plain and not _LAYOUT.match(line))
    }


def _check(checker: Checker, path: str, lock_path: str) -> None:
    lines = _code(checker.content(path))
    if lock_path not in checker.paths:
        first = next((number for number, line in enumerate(lines, 1) if _ANY_GEM.match(line)), None)
        if first and path.endswith("Gemfile"):
            checker.no_lock(path, first, "bundle lock")
        return
    if not (lock := checker.lock(lock_path)):
        return
    section = checker.text(lock_path).partition("DEPENDENCIES\n")[2].partition("\n\n")[0]
    asked = dict(re.findall(r"(?m)^  ([\w.-]+)(?: \((.*)\))?", section))
    locked = by_name(lock.packages)
    for one in _dependencies(path, lines):
        if one.name in asked:  # with no entry of its own, it is for another platform, or the project itself
            copies = locked.get(one.name, [Package(one.name, None)])
            checker.stale(one, copies, lock_path, _MEND)
            if not one.shortfall(copies, lock_path) and _has_other_range(one, asked[one.name]):
                checker.differs(one, f"{OTHER_RANGE} {lock_path} was made for", _MEND)
        elif one.name in locked:
            checker.differs(one, f"is in {lock_path} only for another gem", _MEND)
        else:
            checker.stale(one, [], lock_path, _MEND)
    code = "\n".join(lines)
    if not _MORE_GEMS.search(code):
        for name in asked.keys() - set(re.findall(r"[\w.-]+", code)):
            checker.left_over(path, name, lock_path, _MEND)


def _dependencies(path: str, lines: list[str]) -> Iterator[Dependency]:
    """Those under no condition."""
    blocks: list[bool] = []  # whether each is plain
    for number, line in enumerate(lines, 1):
        if line in ("=begin", "=end", "__END__"):
            blocks = blocks[:-1] if line == "=end" else [*blocks, False]
        elif re.match(r"\s*end\b", line):
            del blocks[-1:]
        elif _BLOCK.match(line) and not re.search(r"\bend$", line):
            blocks.append(bool(_PLAIN_BLOCK.match(line)))
        elif (gem := _GEM.match(line)) and all(blocks) and not re.search(r"\b(?:if|unless)\b", gem[3]):
            is_whole = re.match(r"\)?$|\s*,\s*(?::|\w+:)", gem[3])  # else more of its range may follow
            clauses = re.findall(r"""["']([^"']*)["']""", gem[2])
            yield Dependency(gem[1], path, number, gem_range(clauses) if is_whole else None)


def _has_other_range(dependency: Dependency, recorded: str) -> bool:
    """A frozen install refuses that, even where the locked version fits."""
    was, now = gem_range(recorded.split(", ") if recorded else []), dependency.versions
    return bool(was and isinstance(now, ReleaseRange) and now.text and was.alternatives != now.alternatives)
