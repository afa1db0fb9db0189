"""Reads the watched secret files, so that their values are masked wherever else they turn up.

All that a snapshot keeps of them is a digest of each key that has a value, so that its loss shows.
"""

import hashlib
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from itertools import islice

from fleetdeploy import shell
from fleetdeploy.formats.configs.credentials import keys_with_values, values_in
from fleetdeploy.kinds.file import expanding, listing
from fleetdeploy.kinds.file.pruning import prune_expression, widened
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.masking import Redactor, is_secret_name
from fleetdeploy.masking.values import file_secrets
from fleetdeploy.model import paths
from fleetdeploy.model.file_records import PRESENCE, FileRecords
from fleetdeploy.model.globs import Presence, patterns_of, readings
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.snapshot import FILES, Fields, Section
from fleetdeploy.model.stream import Data, start_of
from fleetdeploy.model.watch import Watch
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frames

KIND = "file"
MOST_FILES, MOST_BYTES, MOST_VALUES_OF_A_FILE = 200, 64_000, 1000

Ask = Callable[[str, str | None], Frames]  # as `Scan.run`

# These only have a secret's name.
_PUBLIC = regex(r"/ssl/certs/|/pam\.d/|\.(?:pub|pyc|so|png|svg|gz)$")
_USUAL = regex(r"/(?:\.[^/]*|[^/]*\.env)$")
_IN_STAMPS = "secret files"
_FUNCTIONS = shell.source("kinds/file/secret_files.sh")

_patterns = lru_cache(maxsize=64)(PathPatterns)


def learn(redactor: Redactor, path: str, content: bytes) -> None:
    if len(content) >= MOST_BYTES:
        content = content[:MOST_BYTES].rpartition(b"\n")[0]
    redactor.learn_file(file_secrets(islice(values_in(path, content), MOST_VALUES_OF_A_FILE)))


def learn_shipped(watch: Watch, home: str, redactor: Redactor, files: Mapping[str, Data]) -> None:
    """The files that steps will write, by each name that may say that they are secret."""
    for path in _matching(files, PathPatterns(watch.secret, home)):
        learn(redactor, path, start_of(files[path], MOST_BYTES))


def listed(files: Section, watch: Watch, home: str) -> dict[str, Fields]:
    """The records of those that may hold something, by their paths."""
    secret = _patterns(watch.secret, home)
    found = _matching(
        (paths.path_of(key, home) for key in _that_may_match(files.records, secret, home)), secret
    )
    found += [
        path for path, real in (files.scope.links if files.scope else {}).items() if secret.matches(real)
    ]
    records = {path: files.records.get(paths.key_of(path, home), [{}])[0] for path in found}
    spared = Presence(files.scope.spared if files.scope else (), home)

    def may_hold(path: str, fields: Fields) -> bool:
        if PRESENCE in fields:  # a token that churns must still be masked
            return fields["type"] != "directory" and fields[PRESENCE] == "filled" and spared.hits(path, False)
        return bool(fields.get("size") or fields.get("type") == "symlink")

    return {path: each for path, each in records.items() if may_hold(path, each)}


def script_ahead(scan: Scan) -> str:
    """For those that the last snapshot read, which mostly saves a round trip."""
    secret = PathPatterns(scan.watch.secret, scan.home)
    earlier = (
        path for path in scan.stamps.recall(_IN_STAMPS) or () if not scan.redactor.files_learned.get(path)
    )
    return _reading([path for path in earlier if secret.matches(path)])


def read_listed(scan: Scan, ahead: Frames) -> str | None:
    """Those in the snapshot's listing. Returns why the agent's reply was incomplete, if it was.

    One that this command has read is asked for again only if it changed.
    """
    files = scan.state.files
    if not (files and files.scope):
        return None
    digests = {path: each.get("digest", "") for path, each in listed(files, scan.watch, scan.home).items()}
    if len(digests) > MOST_FILES:
        left_out = (
            f"only {MOST_FILES} of {len(digests):,} secret files were read, so the others' values may show"
        )
        scan.not_covered(KIND, left_out, FILES)
    known = scan.redactor.files_learned
    due = [path for path in _chosen(digests) if not digests[path] or known.get(path) != digests[path]]
    contents = {path: frame.output for path, frame in ahead.starting("secret ").items()}
    # A link has no digest, and was read in the same script as the listing.
    at_hand = {
        path: each
        for path, each in contents.items()
        if digests.get(path) in ("", _digest(scan.redactor, each))
    }
    problem = _read(
        {path: digests[path] for path in due}, scan.watch, scan.redactor, scan.run, at_hand=at_hand
    )
    scan.stamps.note(_IN_STAMPS, _chosen(digests))
    _note_keys(scan, files, digests)
    return problem


def _note_keys(scan: Scan, files: Section, digests: Mapping[str, str]) -> None:
    """A config's keys are records of their own. A runtime keeps state beside its tokens, which may go."""
    named = (pattern for each in scan.watch.configs for pattern in readings(each.path, scan.home))
    configs, runtimes = PathPatterns(named, scan.home), scan.state.owned_paths(())
    records: dict[str, list[Fields]] = {}
    for path, digest in digests.items():
        key, routes = paths.key_of(path, scan.home), scan.redactor.keys_learned.get((path, digest))
        if routes is None or configs.hits(path, False) or ("config", key) in scan.state.sections:
            continue
        if runtimes.matches(path):
            routes = [route for route in routes if is_secret_name(route[-1])]
        keys = [scan.redactor.digest(f"key {route!a}") for route in routes]
        records[key] = [{**files.records[key][0], "_keys": keys}]
    if records:
        scan.state.add(replace(files, records=FileRecords.of(files.records).updated(records)))


def finding(watch: Watch, home: str) -> str:
    """Shell code that names what may be a secret file now, for `read_found`."""
    secret, ignored = PathPatterns(watch.secret, home), PathPatterns(watch.ignore, home)
    calls = []
    for root in sorted({*watch.files, *watch.named.trees}):
        walk = listing.below(prune_expression(ignored, root))
        tests = [word for test in _tests(secret, root) for word in ("-o", *test)][1:]
        call = shell.words([f"secrets in {root}", "fd_named", root, *walk, "(", *tests, ")"])
        calls += [f"[ ! -d {shell.quote(root)} ] || fd_frame {call}\n"] if tests else []
    if patterns := [pattern for root in watch.files for pattern in patterns_of(root, home)]:
        # Where a match is isn't known yet, so only names can be tested.
        names = (("-o", "-name", widened(each.last_name)) for each in secret.patterns if not each.negated)
        walk = listing.below(prune_expression(ignored, "/\0"))
        arguments = shell.words([*walk, "(", "-name", "..", *(word for test in names for word in test), ")"])
        calls += [expanding.FUNCTIONS, f'fd_in_match() {{ fd_secrets_at "$2" {arguments}; }}\n']
        calls += [expanding.expand_calls("fd_in_match", patterns)]
    return _FUNCTIONS + "".join(calls) if calls else ""


def read_found(frames: Frames, watch: Watch, home: str, redactor: Redactor, ask: Ask, sudo: str) -> None:
    """After a command, which may have written any of them. `sudo` is the user who ran it."""
    found = [*watch.files, *watch.named.paths, *watch.named.followed, *watch.named.trees]
    found += frames.starting("secrets in ")
    for root, frame in frames.starting("secrets in ").items():
        names = filter(None, frame.text.split("\0"))
        found += [posixpath.join(root, name.removeprefix(listing.PREFIX)) for name in names]
    wanted = {*_matching(found, PathPatterns(watch.secret, home)), *redactor.files_learned}
    _read(dict.fromkeys(_chosen(wanted), ""), watch, redactor, ask, sudo)


def _tests(secret: PathPatterns, root: str) -> Iterator[tuple[str, str]]:
    """For `find`. They may match more than the patterns, which the controller applies again."""
    if secret.matches(root, True):
        yield "-name", "*"
    for pattern in (each for each in secret.patterns if not each.negated):
        below = pattern.glob.removeprefix(root.rstrip("/") + "/")
        if pattern.anchored and below != pattern.glob:
            yield "-path", listing.PREFIX + widened(below)
        elif not pattern.anchored or widened(pattern.glob).count("*"):
            yield "-name", widened(pattern.last_name)


def _that_may_match(keys: Collection[str], secret: PathPatterns, home: str) -> Collection[str]:
    """Holding each pattern against each of a million paths would take minutes."""
    everything = "\0".join(keys)
    return {key for piece in _pieces(secret, home) if piece in everything for key in keys if piece in key}


@lru_cache(maxsize=64)
def _pieces(secret: PathPatterns, home: str) -> set[str]:
    """Every key that matches holds one of these."""
    if secret.matches(home, True):
        return {""}
    pieces = set()
    for pattern in (each for each in secret.patterns if not each.negated):
        literals = [each for each in re.split(r"[*/]", widened(pattern.glob)) if each]
        if pattern.anchored:
            literals = [each for each in literals if each not in home]
        pieces.add(max(literals, key=len, default=""))
    return {piece for piece in pieces if not any(other in piece for other in pieces - {piece})}


def _matching(candidates: Iterable[str], secret: PathPatterns) -> list[str]:
    is_secret_folder, may_hit = cache(lambda folder: secret.matches(folder, True)), secret.name_filter()
    return [
        path
        for path in candidates
        if (may_hit and may_hit(posixpath.basename(path)) and secret.hits(path, False))
        or is_secret_folder(posixpath.dirname(path))
        if not _PUBLIC.search(path)
    ]


def worth_reading(found: Iterable[str]) -> list[str]:
    return _chosen({path for path in found if not _PUBLIC.search(path)})


def _chosen(found: Iterable[str]) -> list[str]:
    """A library's `token.js` lies deep, and must not crowd out a `.env`."""
    return sorted(found, key=lambda path: (not _USUAL.search(path), path.count("/"), path))[:MOST_FILES]


def _read(
    digests: Mapping[str, str],
    watch: Watch,
    redactor: Redactor,
    ask: Ask,
    sudo: str = "",
    at_hand: Mapping[str, bytes] = {},
) -> str | None:
    """What the login can't read is tried with the sudo of the step that names it, or else with `sudo`."""
    frames = _asked_for([path for path in digests if path not in at_hand], None, ask)
    contents = {path: at_hand.get(path) or frames[f"secret {path}"].output for path in digests}
    users = {path: watch.named.sudo_for(path) or sudo for path, content in contents.items() if not content}
    for user in set(filter(None, users.values())):
        theirs = _asked_for([path for path in users if users[path] == user], user, ask)
        contents |= {
            path: frame.output for path, frame in theirs.starting("secret ").items() if path in users
        }
    for path in (path for path, content in contents.items() if content):
        learn(redactor, path, contents[path])
        redactor.files_learned[path] = digests[path]
        # By the digest of what was read, which is not the listed one if the file was cut or has just changed.
        if digests[path] and (keys := keys_with_values(path, contents[path])) is not None:
            redactor.keys_learned[path, _digest(redactor, contents[path])] = keys
    return frames.problem


def _digest(redactor: Redactor, content: bytes) -> str:
    return redactor.digest(hashlib.sha256(content).hexdigest())


def _asked_for(wanted: Collection[str], user: str | None, ask: Ask) -> Frames:
    return ask(_reading(wanted), user) if wanted else Frames()


def _reading(wanted: Collection[str]) -> str:
    calls = (
        shell.call("fd_frame", f"secret {path}", "fd_start_of", path, str(MOST_BYTES)) for path in wanted
    )
    return _FUNCTIONS + "".join(calls) if wanted else ""
