"""Runs semgrep once over texts, and accepts its answer only with proof that it read them all."""

import json
import os
import shutil
import site
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fleetdeploy.errors import CannotLookError
from fleetdeploy.remote.process_groups import started
from fleetdeploy.resources import bundled
from fleetdeploy.text import joined, printable

TIMEOUT_SECONDS = 300

_OPTIONS = (
    *("--experimental", "--json", "--metrics=off", "--disable-version-check", "--no-rewrite-rule-ids"),
    # Each of these turns off one way to skip a file or a finding in silence.
    *("--disable-nosem", "--max-target-bytes=0", "--timeout=0", "--no-git-ignore", "--project-root=."),
    "--no-exclude-binary-files",
)
# semgrep lists a file as scanned even when its regex engine gave up on it. So each copy ends in a mark
# that a rule must find.
_END_MARK = "fleetdeploy-end-of-file"
_END_RULE = {
    "id": _END_MARK,
    "languages": ["regex"],
    "severity": "INFO",
    "message": "read to the end",
    "pattern-regex": rf"{_END_MARK}\z",
}
_REINSTALL = "try `python -m pip install --force-reinstall semgrep` in fleetdeploy's environment"
_WHERE_IT_RUNS = (
    "`pip install semgrep` gives it on 64-bit Linux with glibc 2.34 or musl, and on Apple silicon;"
    " elsewhere put a build of it on the PATH"
)


class NoSemgrepError(CannotLookError):
    """It has no wheel for some platforms, and the rest of fleetdeploy works there."""


@dataclass(frozen=True)
class NamedText:
    name: str  # for messages only
    text: str


@dataclass(frozen=True)
class Match:
    start: int  # offsets into the target's text as UTF-8
    end: int
    rule: str
    severity: Literal["error", "warning"]
    message: str
    precedence: int  # among rules that match the same literal
    kind: str


def search(targets: Sequence[NamedText], kind: str = "") -> list[list[Match]]:
    """The matches in each target of the bundled rules, or of those of one kind."""
    if not targets:
        return []
    files_of_rules = sorted(bundled("lint_rules").glob("*.yaml"))
    rules = [file for file in files_of_rules if f"kind: {kind}" in file.read_text("utf-8")]
    if not rules:
        raise CannotLookError("lint's rules are missing; reinstall fleetdeploy")
    # Numbered copies: no name has a say in what is read.
    copies = {f"targets/{number}": target for number, target in enumerate(targets)}
    # semgrep takes quadratic time over spaces in the line before a match, so that is empty.
    files = {copy: f"{target.text}\n\n{_END_MARK}".encode() for copy, target in copies.items()}
    files["end.yaml"] = json.dumps({"rules": [_END_RULE]}).encode()
    finished = run(files, [*rules, Path("end.yaml")])
    try:
        return _matches(_report(finished, copies), copies)
    except (ValueError, KeyError, TypeError):
        raise CannotLookError(f"semgrep's answer can't be understood; {_REINSTALL}") from None


def run(files: Mapping[str, bytes], rules: Sequence[Path]) -> subprocess.CompletedProcess[bytes]:
    """Scans the files under `targets/` in a private folder, where no ignore file has a say."""
    program = _find_program()
    try:
        with tempfile.TemporaryDirectory(prefix="fleetdeploy-lint-") as folder:
            scratch = Path(folder)
            # An empty one turns off the default list, which skips tests/ and vendor/.
            for name, content in {**files, ".semgrepignore": b""}.items():
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).write_bytes(content)
            configs = (f"--config={rule}" for rule in rules)
            finished = _run([program, "scan", *_OPTIONS, *configs, "targets"], scratch)
    except OSError as error:
        raise CannotLookError(
            f"semgrep could not be run: {error}; check that the temporary folder has room, or {_REINSTALL}"
        ) from None
    # With no wheel that fits, pip builds it from a source distribution that has no engine.
    if finished.returncode and b"Failed to find semgrep-core" in finished.stderr:
        raise NoSemgrepError(
            f"semgrep is installed without its engine, so nothing was linted; {_WHERE_IT_RUNS}"
        )
    return finished


def version() -> bytes:
    """Empty if it won't say. The scan then tells what is wrong."""
    try:
        with tempfile.TemporaryDirectory(prefix="fleetdeploy-lint-") as folder:
            finished = _run([_find_program(), "--experimental", "--version"], Path(folder))
    except OSError:
        return b""
    return b"" if finished.returncode else finished.stdout


def is_usable() -> bool:
    try:
        search([NamedText("a trial", "")])
    except NoSemgrepError:
        return False
    return True


def _find_program() -> str:
    # pipx, `pip install --user` and an inactive virtualenv keep our dependencies' programs off PATH.
    folders = [os.path.dirname(sys.executable), *os.get_exec_path()]
    folders += [os.path.join(site.getuserbase(), "bin")] if site.ENABLE_USER_SITE else []
    if not (program := shutil.which("semgrep", path=os.pathsep.join(folders))):
        raise NoSemgrepError(f"semgrep is not installed, so nothing was linted; {_WHERE_IT_RUNS}")
    return os.path.abspath(program)


def _run(command: list[str], scratch: Path) -> subprocess.CompletedProcess[bytes]:
    # Only what it takes to start is inherited, so no SEMGREP_*, proxy or tracing setting applies.
    inherited = ("PYTHONPATH", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "NIX_SSL_CERT_FILE")
    environment = {name: os.environ[name] for name in inherited if name in os.environ}
    environment |= {
        "PATH": os.pathsep.join([*os.get_exec_path(), os.defpath]),  # semgrep dies without `uname`
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),  # `pip install --user` is found through the real home
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    with started(command, cwd=scratch, env=environment, stdin=nothing, stdout=pipe, stderr=pipe) as child:
        try:
            output, errors = child.communicate(timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise CannotLookError(
                f"semgrep did not finish in {TIMEOUT_SECONDS} s; try linting fewer or smaller files"
            ) from None
    # Where it quotes a file that it can't parse, it may cut a character in half.
    return subprocess.CompletedProcess(
        command, child.returncode, output.decode(errors="replace").encode(), errors
    )


def _report(finished: subprocess.CompletedProcess[bytes], copies: dict[str, NamedText]) -> Any:
    # semgrep's own words are left out of every message, as they may quote a file.
    if status := finished.returncode:
        ending = f"was killed by signal {-status}" if status < 0 else f"failed with exit status {status}"
        raise CannotLookError(
            f"semgrep {ending}; check that `{finished.args[0]} --version` works, or {_REINSTALL}"
        )
    report = json.loads(finished.stdout)
    for error in report["errors"]:
        where = f" on {printable(copies[error['path']].name)}" if "path" in error else ""
        if error["type"] == "Too many matches":
            raise CannotLookError(f"semgrep found too many literals to list{where}; fix it or leave it out")
        raise CannotLookError(f"semgrep reported an error{where}; {_REINSTALL}")
    return report


def _matches(report: Any, copies: dict[str, NamedText]) -> list[list[Match]]:
    found: dict[str, list[Match]] = {copy: [] for copy in copies}
    read_to_the_end = set()
    for result in report["results"]:
        if result["check_id"] == _END_MARK:
            read_to_the_end.add(result["path"])
        else:
            found[result["path"]].append(as_match(result))
    scanned = set(report["paths"]["scanned"])
    if missed := [copy for copy in copies if copy not in scanned or copy not in read_to_the_end]:
        names = joined([printable(copies[copy].name) for copy in missed])
        raise CannotLookError(f"semgrep did not scan {names}; {_REINSTALL}")
    if len(scanned) != len(copies):
        raise CannotLookError(f"semgrep scanned files that it was not given; {_REINSTALL}")
    return list(found.values())


def as_match(result: Any) -> Match:
    extra = result["extra"]
    return Match(
        result["start"]["offset"],
        result["end"]["offset"],
        result["check_id"],
        "error" if extra["severity"] in ("ERROR", "HIGH", "CRITICAL") else "warning",
        extra["message"],
        extra["metadata"].get("precedence", 0),
        str(extra["metadata"].get("kind", "")),
    )
