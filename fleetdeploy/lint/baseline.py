"""Findings that a repository has agreed to live with for now, known by content and not by line number."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from fleetdeploy.errors import InputError, Problem
from fleetdeploy.model.finding import Finding
from fleetdeploy.text import decode_file

DEFAULT_NAME = ".fleetdeploy-lint-baseline.json"
_FORMAT = 1

_Key = tuple[str, str, str, str]


class LintBaseline:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._counts: Counter[_Key] = self._read() if path.exists() else Counter()

    def new(self, findings: Sequence[Finding]) -> list[Finding]:
        """A line that was accepted once and now stands twice is new once."""
        left, new = self._counts.copy(), []
        for finding in findings:
            key = self._key(finding)
            if left[key] <= 0:  # an entry without check digits covers any secret
                key = (*key[:3], "")
            left[key] -= 1
            if left[key] < 0:
                new.append(finding)
        return new

    def write(self, findings: Sequence[Finding], checked: Collection[str]) -> None:
        """Replaces the entries of the files that were checked, and drops those of files that are gone."""
        redone = set(map(self._relative, checked))
        kept = {
            key: count
            for key, count in self._counts.items()
            if key[0] not in redone
            and any((self.path.parent / f"{key[0]}{end}").exists() for end in ("", ".j2"))
        }
        accepted = Counter(self._key(each) for each in findings if each.rule != "render-error")
        self._counts = Counter(kept) + accepted
        entries = [
            {"path": path, "rule": rule, "content": content, "count": count}
            | ({"check_digits": digits} if digits else {})
            for (path, rule, content, digits), count in sorted(self._counts.items())
        ]
        try:
            self.path.write_text(json.dumps({"format": _FORMAT, "findings": entries}, indent=1) + "\n")
        except OSError as error:
            raise self._error(f"cannot write the baseline: {error.strerror}") from error

    def _key(self, finding: Finding) -> _Key:
        # The excerpt is masked, so this is no hash of a secret.
        content = " ".join((finding.excerpt or finding.message).split())
        digest = hashlib.sha256(content.encode(errors="replace")).hexdigest()[:16]
        return self._relative(finding.path), finding.rule, digest, finding.check_digits

    def _relative(self, path: str) -> str:
        """Less `.j2`, so that a file keeps its entries when it becomes a template."""
        return os.path.relpath(path, self.path.parent).removesuffix(".j2")

    def _read(self) -> Counter[_Key]:
        hint = "restore it, or delete it and run `fleetdeploy lint --write-baseline`"
        try:
            stored = json.loads(decode_file(self.path.read_bytes()))
            if stored["format"] != _FORMAT:
                raise self._error("this baseline has a newer format", "upgrade fleetdeploy")
            entries = stored["findings"]
            return Counter(
                {
                    (each["path"], each["rule"], each["content"], each.get("check_digits", "")): int(
                        each["count"]
                    )
                    for each in entries
                }
            )
        except OSError as error:
            raise self._error(f"cannot read the baseline: {error.strerror}") from error
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise self._error("this is not a lint baseline", hint) from error

    def _error(self, what: str, hint: str | None = None) -> InputError:
        return InputError(Problem(what, str(self.path), hint))
