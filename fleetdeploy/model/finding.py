"""What lint reads and what it reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.model.stored import OMIT_DEFAULT

Severity = Literal["error", "warning"]


@frozen
class LintSource:
    """A file, or a text from a step in the inventory."""

    path: str
    content: bytes
    is_command: bool = False


@dataclass(frozen=True, order=True)
class Finding:
    path: str
    line: int
    column: int
    rule: str
    severity: Severity
    message: str
    end_column: int = field(default=0, compare=False)
    excerpt: str = field(default="", compare=False)  # its line, masked
    marked: tuple[int, int] = field(default=(0, 0), compare=False)  # where to point in the excerpt
    is_fixable: bool = field(default=False, compare=False)  # by --fix
    check_digits: str = field(default="", compare=False, metadata=OMIT_DEFAULT)  # of a secret


@frozen
class Fix:
    """What --fix did to a file or would do, or why it can't."""

    path: str
    what: str
    possible: bool = True
    diff: tuple[str, ...] = ()


@mutable
class LintResult:
    findings: list[Finding] = field(default_factory=list)
    checked: int = 0
    baselined: int = 0
    not_covered: list[str] = field(default_factory=list)
    fixes: list[Fix] = field(default_factory=list)
    summaries: Mapping[str, str] = field(default_factory=dict)  # of each rule that has an explanation

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)
