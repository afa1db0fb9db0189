"""The types of option that several kinds share."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from fleetdeploy.formats.durations import parse_seconds
from fleetdeploy.formats.options import Text
from fleetdeploy.model import paths


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"this is not a regular expression ({error}); `contains` takes plain text") from None
    return pattern


Seconds = Annotated[float, BeforeValidator(parse_seconds)]
Count = Annotated[int, Field(ge=0)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Regex = Annotated[Text, AfterValidator(_compiles)]
RemotePath = Annotated[Text, AfterValidator(paths.checked)]
