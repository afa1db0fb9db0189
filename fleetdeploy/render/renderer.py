"""Renders strings and template files. Jinja is slow to import, so that waits for the first template."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fleetdeploy.errors import FleetError
from fleetdeploy.frozen import frozen

if TYPE_CHECKING:
    from fleetdeploy.render.engine import Engine
    from fleetdeploy.render.syntax import Syntax


class RenderError(FleetError):
    """A template is wrong. `path` and `line` are set if the fault is in a template file."""

    def __init__(self, what: str, hint: str | None = None, path: Path | None = None, line: int = 0) -> None:
        self.what, self.hint, self.path, self.line = what, hint, path, line
        super().__init__(what)


class FailedLookupError(RenderError):
    """Unlike an undefined name, it is not for `default()` to hide."""


class TooMuchError(RenderError):
    """It is past a limit, which `default()` must not hide either."""


class UndefinedNameError(RenderError):
    """It uses something that has no value."""


class RefusedError(UndefinedNameError):
    """It uses something for which only Ansible has the value."""


@frozen
class Style:
    """Which template files are Ansible's, besides those with a `#jinja2:` header."""

    is_always_ansibles: bool = False
    telling_names: frozenset[str] = frozenset()  # the variables that only Ansible's use


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


class Renderer:
    def __init__(
        self, templates: Path, drafts: Mapping[Path, bytes] = {}, style: Style | None = None
    ) -> None:
        """`drafts` are read in place of the files, by their real paths."""
        self.style, self._templates, self._drafts = style or Style(), templates, drafts
        self._engines: list[Engine] = []  # threads may each make one, and all use the first

    @property
    def _engine(self) -> "Engine":
        if not self._engines:
            from fleetdeploy.render.engine import Engine

            self._engines.append(Engine(self._templates, self._drafts, lambda: self.style))
        return self._engines[0]

    def with_drafts(self, drafts: Mapping[Path, bytes]) -> "Renderer":
        return Renderer(self._templates, drafts, self.style)

    @property
    def files_read(self) -> Mapping[Path, bytes]:
        """Every template file that was rendered or included so far."""
        return self._engine.files_read

    def included_by(self, path: Path) -> set[Path]:
        """The files that rendering this one has drawn in so far, at any depth."""
        return self._engine.included_by(path)

    def references(self, source: str) -> tuple[list[tuple[str, int]], set[str]]:
        """The names that it reads, such as `port` and `agent.home`, with their lines; and those it sets."""
        return self._engine.references(source)

    def names_in(self, source: str) -> set[str]:
        """The variables that a string uses. Raises RenderError if its syntax is wrong."""
        return self._engine.names_in(source) if is_template(source) else set()

    def text(self, source: str, variables: Mapping[str, Any]) -> str:
        return self._engine.text(source, variables) if is_template(source) else str(source)

    def value(self, source: str, variables: Mapping[str, Any]) -> Any:
        """As `text`, but a string that is one expression keeps that expression's type."""
        return self._engine.value(source, variables) if is_template(source) else str(source)

    def ansible_value(self, source: str, variables: Mapping[str, Any]) -> Any:
        """As `value`, for a variable of Ansible's."""
        return self._engine.ansible_value(source, variables)

    def file(self, name: str, variables: Mapping[str, Any], source: str | None = None) -> str:
        """`source` stands for its content."""
        return self._engine.file(name, variables, source)

    def syntax(self, source: str) -> "Syntax | None":
        """That of a template file, if it is Ansible's."""
        return self._engine.syntax(source)
