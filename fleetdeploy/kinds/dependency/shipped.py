"""Which watched files are just as dpkg's packages ship them, so that an upgrade accounts for their change.

A package's `_shipped` has the key of each watched path that it ships, and the file's digest if that is the
package's own content, else "". What it takes to tell is kept with the stamps, so the agent is asked only
when its packages or one of their files has changed. Where it can't tell, no file is accounted for.

The `_trusted` of ca-certificates has the paths of its intact certificates, and the digest of the bundle if
that holds no stranger.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from fleetdeploy import shell
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.dependency.compare import moves_in
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.model import paths
from fleetdeploy.model.snapshot import LISTING, AgentState, Fields, FileScope, Section
from fleetdeploy.model.watch import SYSTEM_PACKAGES
from fleetdeploy.regex import regex

_SYSTEM = ("dependency", SYSTEM_PACKAGES)
_FUNCTIONS = shell.source("kinds/dependency/shipped.sh")
_PATHS_PER_CALL = 400
_MERGED = regex(r"(?:/usr)?(/(?:s?bin|lib\w*)(?:/.*)?)")
_RISKY_MODE = 0o6022  # setuid, setgid, or writable by others than its owner
# This package's scripts make these anew at each of its upgrades.
_AUTHORITIES, _LINKS, _CHOICES = "ca-certificates", "/etc/ssl/certs", "/etc/ca-certificates.conf"
_BUNDLE, _LOCAL = f"{_LINKS}/ca-certificates.crt", "/usr/local/share/ca-certificates"

Shipped = tuple[str, str, str]  # a file's key, its package, and its keyed MD5 sum


def add_shipped(scan: Scan) -> None:
    section, files = scan.state.sections.get(_SYSTEM), scan.state.files
    if not (section and section.format == "dpkg" and files and files.scope):
        return
    bundle = files.records.get(_BUNDLE, [{}])[0].get("digest")
    if (answer := _listed(scan, section, files.scope, bundle)) is None:
        return
    listed, trusted = answer
    digests = {key: files.records.get(key, [{}])[0].get("digest", "") for key, _, _ in listed}
    sums = _sums(scan, {key: digest for key, digest in digests.items() if digest})
    by_package: dict[str, dict[str, str]] = defaultdict(dict)
    for key, package, md5 in listed:
        by_package[package][key] = digests[key] if sums.get(key) == md5 else ""
    records: dict[str, list[Fields]] = {
        name: [{**fields, "_shipped": by_package[name]}] for name, (fields,) in section.records.items()
    }
    if trusted:
        records[_AUTHORITIES] = [{**records[_AUTHORITIES][0], "_trusted": trusted}]
    scan.state.add(replace(section, records=records))


def _spellings(path: str) -> set[str]:
    """/lib and /usr/lib are one folder, and packages use both names."""
    merged = _MERGED.fullmatch(path)
    return {merged[1], f"/usr{merged[1]}"} if merged else {path}


def _listed(
    scan: Scan, section: Section, scope: FileScope, bundle: str | None
) -> tuple[list[Shipped], list[str]] | None:
    installed = {name: fields["versions"] for name, (fields,) in section.records.items()}
    name = "dpkg " + scan.redactor.digest(repr([installed, scope, bundle]))
    if name not in scan.stamps.earlier:
        roots = {each for root in scope.exact for each in _spellings(root)}
        roots |= {"/bin", "/sbin", "/lib"} if "/usr" in roots else set()
        patterns = (word for root in sorted(roots) for word in ("-e", f"  {root[1:]}"))
        calls = shell.call("fd_shipped", *patterns)
        if _AUTHORITIES in installed and scope.covers(_BUNDLE):
            calls += shell.call("fd_frame", "trusted", "fd_certificates", _AUTHORITIES, _BUNDLE, _LOCAL)
        frames = scan.run(_FUNCTIONS + calls)
        if frames.problem or frames["conffiles"].status or frames["md5sums"].status:
            return None
        sums = {
            (key, package): scan.redactor.digest(md5)
            for package, md5, path in _lines(frames["md5sums"].text, frames["conffiles"].text)
            for each in sorted(_spellings(path))
            if path.isprintable() and scope.covers(key := paths.key_of(each, scan.home))
        }
        trusted = re.findall(r"(?m)^/.*", frames["trusted"].text)
        trusted += map(scan.redactor.digest, re.findall(r"(?m)^\w{64}", frames["trusted"].text))
        scan.stamps.now[name] = json.dumps([[(*place, md5) for place, md5 in sums.items()], trusted])
    listed, trusted = json.loads(scan.stamps.now.setdefault(name, scan.stamps.earlier.get(name, "")))
    return listed, trusted


def _lines(md5sums: str, conffiles: str) -> Iterator[tuple[str, str, str]]:
    """Each with a package, a sum and a path."""
    for package, md5, path in re.findall(r"(?m)^\./(\S+)\.md5sums:(\w+)  (.+)", md5sums):
        yield package, md5, f"/{path}"
    for package, lines in re.findall(r"(?m)^(\S+)\n((?: .*\n)*)", conffiles):
        yield from ((package, md5, path) for path, md5 in re.findall(r"(?m)^ (/.*) (\w{32})$", lines))


def _sums(scan: Scan, digests: Mapping[str, str]) -> dict[str, str]:
    """By key, the keyed MD5 sum of each file."""
    earlier, now, digest = scan.stamps.earlier, scan.stamps.now, scan.redactor.digest
    names = {key: f"md5 {each}" for key, each in digests.items()}
    now |= {name: earlier[name] for name in names.values() if name in earlier}
    if asked := [paths.path_of(key, scan.home) for key, name in names.items() if name not in now]:
        calls = (
            shell.call("fd_frame", f"sums {start}", "fd_both_sums", *asked[start : start + _PATHS_PER_CALL])
            for start in range(0, len(asked), _PATHS_PER_CALL)
        )
        answers = scan.run(_FUNCTIONS + "".join(calls)).starting("sums ")
        text = "".join(frame.text for frame in answers.values())
        md5s = {path: md5 for md5, path in re.findall(r"(?m)^\\?(\w{32})  (.+)", text)}
        for sha256, path in re.findall(r"(?m)^\\?(\w{64})  (.+)", text):
            if path in md5s:
                now[f"md5 {digest(sha256)}"] = digest(md5s[path])
    return {key: now[name] for key, name in names.items() if name in now}


def with_upgraded_files(changes: list[Change], before: AgentState) -> list[Change]:
    """A file that was its package's own before a declared upgrade, and is after it, is declared with it."""
    upgrades = [
        change
        for change in changes
        if (change.kind, change.source) == _SYSTEM and change.status == "expected"
        if moves_in(change) == {"upgraded"}
    ]
    brought = {
        (key, digest): change
        for change in upgrades
        for key, digest in change.record.get("_shipped", {}).items()
        if digest and "_shipped" in (change.before or {})
    }
    authorities = next((change for change in upgrades if change.key == _AUTHORITIES), None)
    if not (brought or authorities):
        return changes
    earlier = dict(_all_shipped(before.sections[_SYSTEM].records.values()))

    def judged(change: Change) -> Change:
        if (change.kind, change.source) != LISTING or change.status != "unexpected":
            return change
        if authorities and _is_generated(change, authorities.record.get("_trusted", ())):
            return change.following(authorities)
        cause = None if change.is_loss else brought.get((change.key, change.record.get("digest")))
        return change.following(cause) if cause and _is_untouched(change, earlier) else change

    return list(map(judged, changes))


def _is_generated(change: Change, trusted: Collection[str]) -> bool:
    """By `update-ca-certificates`, from the package's own certificates."""
    folder, _, name = change.key.rpartition("/")
    if folder == _LINKS and "target" in change.record and "type" not in change.fields:
        target = change.record["target"]
        # One that is named by a hash leads to a link beside it, which answers for itself.
        is_by_hash = re.fullmatch(r"[0-9a-f]{8}\.\d+", name) and "/" not in target
        is_dropped = change.after is None and target.startswith(f"/usr/share/{_AUTHORITIES}/")
        return bool(is_by_hash or is_dropped or target in trusted)
    if change.is_loss or not set(change.fields) <= {"digest", "size"}:
        return False
    is_pure = change.key == _BUNDLE and change.record.get("digest") in trusted
    return is_pure or change.key in (_CHOICES, f"{_CHOICES}.dpkg-old")


def _all_shipped(packages: Iterable[list[Fields]]) -> Iterator[tuple[str, str]]:
    """An upgrade may move a file to another package."""
    return (each for lines in packages for each in lines[0].get("_shipped", {}).items())


def _is_untouched(change: Change, earlier: Mapping[str, str]) -> bool:
    """dpkg records no mode and no owner, so it accounts for no change of those."""
    if change.before:
        was_its_own = earlier.get(change.key) == change.before.get("digest") != ""
        return was_its_own and set(change.fields) <= {"digest", "size"}
    now = change.record
    is_plain = now.get("uid") == 0 and not int(now["mode"], 8) & _RISKY_MODE
    return is_plain and change.key not in earlier  # or someone had removed it
