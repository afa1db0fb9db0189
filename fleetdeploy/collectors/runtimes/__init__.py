"""Hermes and OpenClaw. They are read before all else, as they say which files are to be watched."""

from collections.abc import Callable
from dataclasses import replace

from fleetdeploy.collectors.base import Look
from fleetdeploy.collectors.runtimes.hermes import survey_hermes
from fleetdeploy.collectors.runtimes.openclaw import survey_openclaw
from fleetdeploy.collectors.runtimes.probe import Probe
from fleetdeploy.collectors.runtimes.survey import Survey
from fleetdeploy.errors import CannotLookError
from fleetdeploy.formats.frames import Frames
from fleetdeploy.model.snapshot import AgentState, Fields, Section
from fleetdeploy.model.watch import Named, RuntimeSource

_SURVEYS: dict[str, Callable[[Survey, RuntimeSource], None]] = {
    "hermes": survey_hermes,
    "openclaw": survey_openclaw,
}


class Runtimes:
    """Ask `script`, and tell `learn` the reply, until the script is empty. Then take `result`."""

    def __init__(self, look: Look) -> None:
        self._start, self._probe = look, Probe(look.home)
        self._look, self._surveys = look, list[Survey]()

    def script(self) -> str:
        start = self._start.state
        self._look = replace(self._start, state=AgentState(start.name, start.home, start.key_id))
        self._surveys = [self._surveyed(source) for source in self._look.watch.runtimes]
        return self._probe.script()

    def learn(self, frames: Frames) -> None:
        self._probe.learn(frames)

    def result(self) -> Look:
        """The look so far, with the runtimes' folders and ignores in its watch."""
        for survey in self._surveys:
            survey.finish()
        watch = self._look.watch
        roots = tuple(root for survey in self._surveys for root in survey.roots)
        ignore = (pattern for survey in self._surveys for pattern in survey.ignore)
        named = watch.named | Named(trees=roots, followed=roots)
        return replace(self._look, watch=replace(watch, ignore=(*ignore, *watch.ignore), named=named))

    def failed(self, reason: str) -> Look:
        for source in self._start.watch.runtimes:
            _unknown(self._start, source.name, reason)
        return self._start

    def _surveyed(self, source: RuntimeSource) -> Survey:
        look, survey = self._look, Survey(source.name, self._look, self._probe)
        try:
            _SURVEYS[source.name](survey, source)
        except CannotLookError as error:
            _unknown(look, source.name, str(error))
            return survey
        # Whatever is read of a profile is found in this section, so a profile that is gone lost all of it.
        records: dict[str, list[Fields]] = {
            f"{source.name}:profiles.{profile.name}": [{"value": survey.key(profile.home)}]
            for profile in look.state.profiles
            if profile.runtime == source.name
        }
        look.state.add(Section("config", source.name, records, absent=not records, runtime=source.name))
        if not records:
            look.not_covered(
                "cron", f"{source.name} was not found: {survey.roots[0]} does not exist", source.name
            )
        return survey


def _unknown(look: Look, runtime: str, reason: str) -> None:
    look.unknown("cron", reason, runtime)
    look.unknown("config", "its profiles are not known", runtime)
