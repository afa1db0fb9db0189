"""What a step is."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Protocol

from pydantic import AfterValidator, BeforeValidator

from fleetdeploy.formats.options import Many, Options, SudoUser, Text
from fleetdeploy.frozen import frozen
from fleetdeploy.model import paths
from fleetdeploy.model.declared import Effect, Rule
from fleetdeploy.model.footprint import Footprint
from fleetdeploy.model.stream import Data
from fleetdeploy.model.watch import Named
from fleetdeploy.results.result import Edit
from fleetdeploy.steps.copied import CopiedFiles

if TYPE_CHECKING:
    from fleetdeploy.steps.target import Target

# Renders one of a step's options, alone: a snapshot needs a step's path, but not the --var in its content.
Option = Callable[[str], str | None]

NOT_DUE = "its files have not changed"
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}


def _flag_or_paths(written: Any) -> Any:
    return _FLAGS.get(written.lower(), [written]) if isinstance(written, str) else written


def _no_globs(written: bool | list[str]) -> bool | list[str]:
    for path in written if isinstance(written, list) else ():
        if "{" not in path:
            paths.checked(path)
    return written


Triggers = Annotated[bool | Many[Text], BeforeValidator(_flag_or_paths), AfterValidator(_no_globs)]


@frozen
class Sources:
    """What a step may draw on, on the controller, for one agent."""

    home: str
    templates: Path
    render: Callable[[str], str]  # a template file, by its path in that folder
    read: Callable[[Path], Data]  # a file that ships as it is
    is_a_host: bool = True  # the agent is neither local nor in a container
    copied: CopiedFiles = field(default_factory=CopiedFiles)


@frozen
class Remark:
    """Shown beside a step's status, as why it did nothing."""

    text: str
    is_notable: bool = False  # the text report of a run tells it too


@frozen
class Printed:
    """The end of a command's output, not yet masked."""

    text: str


# What a step yields. An Effect is a state that it promises, and a Rule what else may change with that.
Told = Effect | Rule | Edit | Remark | Printed


class Action(Protocol):
    def footprint(self, home: str) -> Footprint: ...

    def apply(self, target: "Target") -> Iterator[Told]:
        """Does the work, or on a dry run only tells it.

        It yields each effect before it causes it, and the journal then has it ahead of the next write.
        """


class Step(Options):
    """A step's options, rendered for one agent."""

    SHORTHAND: ClassVar[str | None] = None  # the option that a bare string sets
    ALIASES: ClassVar[Mapping[str, str]] = {}  # other spellings of options, mostly Ansible's
    LINTED: ClassVar[tuple[str, ...]] = ()  # the options whose text lands on, or runs on, the agent
    TYPED: ClassVar[tuple[str, ...]] = ()  # the options whose values keep their types through rendering

    sudo: SudoUser | None = None  # None: as the agent has it

    @classmethod
    def names(cls, option: Option, sources: Sources) -> Named:
        """What the step is about, and so must be watched."""
        return Named()

    @classmethod
    def needs_options(cls) -> bool:
        return any(each.is_required() for each in cls.model_fields.values())

    def check_rendering(self, written: Mapping[str, Any]) -> None:
        """Raises ValueError if the variables made something dangerous of the options as written."""

    @property
    @abstractmethod
    def subject(self) -> str:
        """What tells this step from others of its kind, in a report."""

    @abstractmethod
    def prepare(self, sources: Sources) -> Action:
        """Reads and renders all that is needed, before any agent is touched. Raises ValueError."""

    @property
    def runs_once(self) -> bool:
        return False

    @property
    def always_acts(self) -> bool:
        """It looks at nothing first, and so `--all` doesn't repeat it."""
        return False

    @property
    def secret_values(self) -> list[str]:
        return []
