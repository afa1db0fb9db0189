"""What lint reads and what it reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class LintSource:
    """A file, or a command that starts at `line` and `column` of one."""

    path: str
    content: bytes
    line: int = 1
    column: int = 1
    is_command: bool = False


@dataclass(frozen=True, order=True)
class Finding:
    path: str
    line: int
    column: int
    rule: str
    severity: Literal["error", "warning"]
    message: str
