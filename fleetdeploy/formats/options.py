"""The base of every schema that validates a user's YAML."""

import os
import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from fleetdeploy.frozen import frozen

T = TypeVar("T")
_NO_PLUGINS = "PYDANTIC_DISABLE_PLUGINS"


@frozen
class UnknownKey:
    """Takes an unknown key's value, so that its error can suggest one of the known keys."""

    choices: tuple[str, ...]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_unset(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, dict):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        return {
            key: value if key in known else UnknownKey(tuple(known))
            for key, value in data.items()
            if value is not None or key not in known
        }


def build_without_plugins(model: type[Options]) -> None:
    """A search for pydantic's plugins reads every installed package. No child may inherit the setting."""
    if not (model.__pydantic_complete__ or _NO_PLUGINS in os.environ):
        os.environ[_NO_PLUGINS] = "__all__"
        try:
            model.model_rebuild()
        finally:
            del os.environ[_NO_PLUGINS]


def as_list(value: Any) -> list[Any]:
    """One value may stand for a list of one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("this is empty; give it a value")
    if "\0" in text:
        raise ValueError("this holds a NUL character")
    return text


def _one_line(text: str) -> str:
    if "\n" in text.strip() or "\r" in text.strip():
        raise ValueError("this must be one line")
    return text.strip()


def sudo_user(written: Any) -> str:
    """The user to become, or "" to stay the login."""
    text = str(written).strip()
    if text.lower() in ("true", "yes", "on", "false", "no", "off"):
        return "root" if text.lower() in ("true", "yes", "on") else ""
    if not re.fullmatch(r"[A-Za-z_][\w.@-]{0,255}", text, re.ASCII):
        raise ValueError("write `true`, `false` or a user's name")
    return text


SudoUser = Annotated[str, BeforeValidator(sudo_user)]
Many = Annotated[list[T], BeforeValidator(as_list)]
Text = Annotated[str, AfterValidator(_filled)]
Line = Annotated[Text, AfterValidator(_one_line)]


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
