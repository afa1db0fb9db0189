"""The shape of the inventory. Steps have their own schemas; strings are not yet rendered."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, create_model, field_validator, model_validator

from fleetdeploy.checks.values import Pause, Seconds
from fleetdeploy.errors import did_you_mean
from fleetdeploy.formats.options import Line, Many, Options, SudoUser, Text, as_list
from fleetdeploy.kinds.change import FailOn
from fleetdeploy.kinds.fields import IN_RULES
from fleetdeploy.kinds.registry import KINDS, all_kinds, kind_named
from fleetdeploy.model.declared import ChangeType, RuleMove
from fleetdeploy.model.runtime import RUNTIMES


class RuntimeEntry(Options):
    home: Text | None = None
    code: Text | None = None


def _runtime_entries(written: Any) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for entry in as_list(written):
        entries |= entry if isinstance(entry, dict) else {str(entry): {}}
    for name in entries.keys() - RUNTIMES:
        raise ValueError(f"`{name}` is no runtime; {did_you_mean(name, RUNTIMES)}")
    return {name: {"home": entry} if isinstance(entry, str) else entry for name, entry in entries.items()}


class _RuntimeWatchOptions(Options):
    """A runtime has records of several kinds."""

    runtimes: Annotated[dict[str, RuntimeEntry], BeforeValidator(_runtime_entries)] = {}


if TYPE_CHECKING:
    WatchOptions = _RuntimeWatchOptions
    KindName = str
else:
    _OF_THE_KINDS = [options for kind in all_kinds() if (options := kind.options())]
    WatchOptions = create_model("WatchOptions", __base__=(_RuntimeWatchOptions, *reversed(_OF_THE_KINDS)))
    KindName = Literal[*KINDS]


class RuleOptions(Options):
    kind: KindName | None = None
    change: Many[ChangeType] = []
    move: Many[RuleMove] = []
    match: Text | None = None
    source: Text | None = None
    to: dict[str, Many[str]] = {}
    rotates: bool = False
    loss: bool | None = None
    required: bool = False
    reason: str | None = None
    agents: Many[Text] = []

    @field_validator("change", mode="before")
    @classmethod
    def _is_no_move(cls, written: Any) -> Any:
        for word in (each for each in as_list(written) if each in ("upgraded", "downgraded")):
            raise ValueError(f"that is how a package moves; write `move: {word}`")
        return written

    @model_validator(mode="after")
    def _narrow_enough(self) -> Self:
        if not (self.kind or self.match or self.source):
            raise ValueError("give a `kind` or a `match`; to let every change pass, set `fail_on: never`")
        if self.loss is False and "removed" in (*self.change, *self.move):
            raise ValueError("a removal is a loss; leave out `loss: false` or `removed`")
        if self.rotates:
            is_for_paths = self.kind is None or kind_named(self.kind).keys.are_paths
            if not (is_for_paths and re.search(r"(?<!\*)\*(?!\*)[^/]*/?$", self.match or "")):
                raise ValueError(
                    '`rotates` needs a `match` for files that ends in one *, as "app/releases/*"'
                )
            if self.change or self.to or self.move or self.loss is not None:
                raise ValueError(
                    "`rotates` says what may change; leave out `change`, `to`, `move` and `loss`"
                )
        for word in (each for each in self.move if self.kind and each not in kind_named(self.kind).moves):
            raise ValueError(f"a {self.kind} has no `move: {word}`; use `change` or `to`")
        if self.move and self.change and {"changed", *self.move}.isdisjoint(self.change):
            raise ValueError("nothing fits both this `change` and this `move`; leave out `change`")
        kinds = [kind_named(self.kind)] if self.kind else all_kinds()
        known = [name for kind in kinds for name in kind.having(IN_RULES)]
        known += ["version"] if "versions" in known else []
        for name in self.to.keys() - known:
            raise ValueError(f"`to` can't test `{name}`; {did_you_mean(name, known, listed=20)}")
        return self


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[^\s,:*?\[\]!&{}-][^\s,:*?\[\]!&{}]*", name) or not name.isprintable():
        raise ValueError("a name has no spaces, none of , : * ? [ ] ! & { }, and no leading -")
    if name == "all":
        raise ValueError("`all` stands for every agent; what they all share goes at the top level")
    return name


def variable_name(name: str) -> str:
    if name in ("agent", "fleet"):
        raise ValueError(f"`{name}` is built in; choose another name")
    if not name.isidentifier():
        raise ValueError("a variable's name is letters, digits and `_`, and doesn't start with a digit")
    return name


def _word(text: str) -> str:
    if text.startswith("-") or re.search(r"\s|\{\{", text) or not text.isprintable():
        raise ValueError("this can't hold a space or a template, or start with -")
    return text


def batch_size(size: str) -> str:
    match = re.fullmatch(r"([1-9][0-9]{0,8}) ?(%?)", size.strip())
    if not match or (match[2] and int(match[1]) > 100):
        raise ValueError('a batch is a number of agents, or a share from "1%" to "100%"')
    return match[1] + match[2]


Name = Annotated[str, AfterValidator(checked_name)]
Word = Annotated[Text, AfterValidator(_word)]
Variables = dict[Annotated[str, AfterValidator(variable_name)], Any]


class GroupOptions(Options):
    protected: bool = False
    sudo: SudoUser = ""
    vars: Variables = {}
    watch: WatchOptions = WatchOptions.model_construct()


class ContainerOptions(Options):
    name: Word
    user: Word | None = None
    engine: Literal["docker", "podman"] | None = None
    sudo: SudoUser = ""


def _named(written: Any) -> Any:
    return {"name": written} if isinstance(written, str) else written


class AgentOptions(Options):
    transport: Literal["ssh", "fabric", "openssh", "local"] = "ssh"
    host: Word | None = None
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    user: Word | None = None
    home: Text | None = None
    container: Annotated[ContainerOptions, BeforeValidator(_named)] | None = None
    sudo: SudoUser = ""
    crontab: Text | None = None
    state_dir: Text | None = None
    groups: Many[Name] = []
    vars: Variables = {}
    watch: WatchOptions = WatchOptions.model_construct()


class PhaseOptions(Options):
    name: Name
    description: str | None = None
    agents: Many[Text] = ["all"]
    batches: Annotated[Many[Annotated[str, AfterValidator(batch_size)]], Field(min_length=1)] = ["1", "100%"]
    max_failures: Annotated[int, Field(ge=0)] = 0
    allow_unknown: Many[KindName] = []
    requires: Many[Text] = []
    fail_on: FailOn = "unexpected"
    on_failure: Literal["stop", "rollback"] = "stop"
    settle: Pause = 0
    login_check: bool = True
    revert_after: Pause = 0
    backup: Many[Text] = []
    steps: Many[Any]
    expect: Many[RuleOptions] = []
    checks: Many[dict[str, Any]] = []
    after_success: Many[Any] = []

    @model_validator(mode="after")
    def _can_be_confirmed(self) -> Self:
        if self.revert_after and not self.login_check:
            raise ValueError(
                "`revert_after` waits for a new login, and `login_check: false` makes none; keep one"
            )
        return self


class LintOptions(Options):
    rules: Many[Text] = []
    baseline: Text | None = None


Occasion = Literal["findings", "recovery", "failure"]


class NotifyOptions(Options):
    name: Line | None = None
    command: Text | None = None
    apprise: Line | None = None
    on: Annotated[Many[Occasion], Field(min_length=1)] = ["findings", "recovery", "failure"]
    format: Literal["text", "markdown", "json"] = "text"
    timeout: Seconds = 60

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.command is None) == (self.apprise is None):
            raise ValueError("give either `command` or `apprise`")
        if "{{" in (self.apprise or self.command or ""):
            raise ValueError("this is no template; take values from the environment, as in $NAME")
        return self


class RetentionOptions(Options):
    keep: Annotated[int, Field(ge=2)] = 200
    days: Annotated[float, Field(ge=0, le=36500)] = 30


class InventoryOptions(Options):
    version: Literal["1"] = "1"
    ssh_config: Text | None = None
    templates: Text = "templates"
    template_style: Literal["ansible", "fleetdeploy"] | None = None
    ansible_inventory: Text | None = None
    sudo: SudoUser = ""
    vars: Variables = {}
    groups: dict[Name, GroupOptions] = {}
    agents: dict[Name, AgentOptions] = {}
    watch: WatchOptions = WatchOptions.model_construct()
    tolerate: Many[RuleOptions] = []
    checks: Many[dict[str, Any]] = []
    lint: LintOptions = LintOptions.model_construct()
    notify: Many[NotifyOptions] = []
    retention: RetentionOptions = RetentionOptions.model_construct()
    phases: Many[PhaseOptions] = []
