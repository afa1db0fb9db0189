"""The inventory's strings, rendered for one agent."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fleetdeploy.formats.yaml import Route
from fleetdeploy.inventory.mistakes import Mistakes
from fleetdeploy.inventory.variables import Scope
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import compile_pattern, escape_path
from fleetdeploy.render.renderer import Renderer


class AgentTexts:
    def __init__(self, renderer: Renderer, scope: Scope, agent: str, home: str, mistakes: Mistakes) -> None:
        self._renderer, self._scope, self._agent, self._mistakes = renderer, scope, agent, mistakes
        self.home = home

    def rendered(self, written: Any) -> Any:
        if isinstance(written, dict):
            return {key: self.rendered(item) for key, item in written.items()}
        if isinstance(written, list):
            return [self.rendered(item) for item in written]
        return self._renderer.text(written, self._scope.variables) if isinstance(written, str) else written

    def each(self, written: Sequence[str], route: Route, read: Callable[[str], str]) -> Iterator[str]:
        for index, source in enumerate(written):
            text = None
            with self._mistakes.catching((*route, index) if len(written) > 1 else route, self._agent):
                text = read(source)
            if text is not None:
                yield text

    def filled(self, source: str) -> str:
        text: str = self.rendered(source)
        if not text.strip() or "\0" in text:
            raise ValueError("this renders as empty text, or holds a NUL")
        return text

    def path(self, source: str) -> str:
        return paths.absolute(paths.checked(self.filled(source)), self.home)

    def pattern(self, source: str) -> str:
        text = self.filled(source)
        # A home such as /srv/[old] is a path, even where it stands in a pattern.
        if text.lstrip("!").startswith(self.home):
            text = text.replace(self.home, escape_path(self.home), 1)
        try:
            compile_pattern(text, self.home)
        except ValueError as error:
            raise ValueError(f"`{text}` is not a valid pattern: {error}") from error
        return text
