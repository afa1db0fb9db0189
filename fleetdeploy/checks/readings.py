"""What one agent holds of the values that a check across agents compares. It is never stored."""

from dataclasses import dataclass, field

from fleetdeploy.checks.config_keys import AboutKeys
from fleetdeploy.model.config_value import ConfigValue, token_of
from fleetdeploy.model.patterns import text_matches
from fleetdeploy.model.runtime import Profile
from fleetdeploy.model.snapshot import AgentState


@dataclass(frozen=True)
class Held:
    agent: str
    file: str
    name: str
    token: bytes | None = field(repr=False)  # None: it is not set
    profile: Profile | None = None
    is_of_a_unit: bool = False  # a runtime's, which may repeat a value of the profile that it starts

    @property
    def place(self) -> str:
        return f"`{self.file}:{self.name}`" if self.name else f"`{self.file}`"


@dataclass(frozen=True)
class Reading:
    agent: str
    values: tuple[Held, ...] = ()
    lacking: tuple[Held, ...] = ()  # one for each profile that has the file and not the value
    doubt: str | None = None  # why it may hold more
    machine: frozenset[str] = frozenset()  # agents that share one of these names share a host


def reading_of(keys: AboutKeys, state: AgentState, machine: frozenset[str]) -> Reading:
    def held(value: ConfigValue) -> Held:
        is_of_a_unit = bool(state.sections["config", value.file].found_in) and not value.profile
        return Held(state.name, value.file, value.name, value.token, value.profile, is_of_a_unit)

    patterns, files = keys.patterns(state), set(keys.files(state))
    in_files = [value for value in state.config_values if value.file in files]
    matching = [
        value
        for value in in_files
        if any(text_matches(file, value.file) and text_matches(key, value.name) for file, key in patterns)
    ]
    values = tuple(held(value) for value in matching if value.is_set)
    having = {value.profile for value in values}
    lacking = {
        value.profile: Held(state.name, value.file, "", None, value.profile)
        for value in in_files
        if value.profile and value.profile not in having
    }
    references = (
        f"`{value.key}` refers to a variable; add that one to `match`"
        for value in matching
        if not value.is_set and value.token != token_of("") and value.profile not in having
    )
    doubt = keys.blind_spot(state) or next(references, None)
    return Reading(state.name, values, tuple(lacking.values()), doubt, machine)
