"""The config keys that a check is about."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from fleetdeploy.checks.base import Shorthand
from fleetdeploy.formats.configs import format_of
from fleetdeploy.formats.options import Line, Many
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import text_matches
from fleetdeploy.model.runtime import RUNTIMES
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState, Gap
from fleetdeploy.model.watch import Named


class AboutKeys(Shorthand):
    SHORTHAND = "match"

    match: Annotated[Many[Line], Field(min_length=1)]

    @property
    def sought(self) -> str:
        return " or ".join(f"`{pattern}`" for pattern in self.match)

    def names(self) -> Named:
        files = (pattern.partition(":")[0] for pattern in self.match if ":" in pattern)
        return Named(configs=tuple(file for file in files if "*" not in file and format_of(file)))

    def patterns(self, state: AgentState) -> list[tuple[str, str]]:
        """Each one's file and key."""
        split = (pattern.split(":", 1) if ":" in pattern else ("*", pattern) for pattern in self.match)
        return [(paths.config_key(file, state.home or "/"), key) for file, key in split]

    def files(self, state: AgentState) -> list[str]:
        """The watched ones that a pattern names, whether they exist or not."""
        return [
            source
            for (kind, source), section in state.sections.items()
            if kind == "config"
            and section.origin
            and any(text_matches(file, source) for file, _ in self.patterns(state))
        ]

    def blind_spot(self, state: AgentState) -> str | None:
        """Why there may be keys that the snapshot lacks."""
        for gap in self._gaps(state):
            return gap.reason if gap.kind == WHOLE_AGENT else f"could not read {gap.reason}"
        watched = self.files(state)
        for file, _ in self.patterns(state):
            if "*" not in file and file not in watched:
                return f"`{file}` is not watched; add it to `watch.configs`, with its format"
        return None if watched else f"no watched config can hold {self.sought}"

    def _gaps(self, state: AgentState) -> Iterator[Gap]:
        for gap in (gap for gap in state.unknown if gap.kind in ("config", WHOLE_AGENT)):
            hides_files = gap.source is None or gap.source.partition(":")[0] in RUNTIMES
            for file, _ in self.patterns(state):
                is_read = ("config", file) in state.sections
                if not is_read and (hides_files or text_matches(file, gap.source or "")):
                    yield gap
