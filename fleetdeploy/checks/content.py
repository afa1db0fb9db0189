"""What a file or a command's output must say, and must not."""

import re
from collections.abc import Iterator

from fleetdeploy.checks.base import Kind, Outcome
from fleetdeploy.checks.values import Regex, Sought, searchable
from fleetdeploy.formats.options import Many


class Content(Kind):
    contains: Many[Sought] = []
    not_contains: Many[Sought] = []
    matches: Many[Regex] = []

    @property
    def reads_content(self) -> bool:
        return bool(self.contains or self.not_contains or self.matches)

    def content_faults(
        self, what: str, text: str, *, is_whole: bool = True, is_secret: bool = False
    ) -> Iterator[Outcome]:
        """Never quotes the text, nor what is sought in a secret one."""
        text = searchable(text)

        def quoted(sought: str, option: str) -> str:
            return f"the text under `{option}`" if is_secret else f"`{sought.strip()}`"

        missing = [
            f"lacks {quoted(each, 'contains')}" for each in self.contains if each.strip("\n") not in text
        ] + [
            f"has no match for {quoted(each, 'matches')}"
            for each in self.matches
            if not re.search(each, text, re.MULTILINE)
        ]
        for each in self.not_contains:
            if each.strip("\n") in text:
                yield Outcome(False, f"{what} holds {quoted(each, 'not_contains')}")
        if is_whole:
            yield from (Outcome(False, f"{what} {fault}") for fault in missing)
        elif missing or self.not_contains:
            yield Outcome(None, f"{what} is too long to search whole")
