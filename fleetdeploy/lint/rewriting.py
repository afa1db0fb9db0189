"""The new text of a file, or of a step's option, with variables in place of literals."""

import re
from collections.abc import Sequence

from fleetdeploy.lint.hits import Hit

# A final `{` would join the `{{` that follows it.
_MISREAD = re.compile(r"(?P<whole>\{\{[^\n]*?\}\}(?!\})|\{%[^\n]*?%\})|\{\{|\{%|(?<!\$)\{#|\{\Z")


def rewritten(text: str, hits: Sequence[Hit], *, is_template: bool) -> str:
    keep = str if is_template else _escaped
    pieces, position = [], 0
    for hit in sorted(hits, key=lambda hit: hit.start):
        expression = f"{{{{ {hit.variable} }}}}"
        if is_template and hit.text.tag_at(hit.start):
            expression = f"{{% endraw %}}{expression}{{% raw %}}"
        pieces += [keep(text[position : hit.start]), expression]
        position = hit.end
    return "".join(pieces) + keep(text[position:])


def _escaped(text: str) -> str:
    def one(match: re.Match[str]) -> str:
        if match["whole"] and "endraw" not in match[0]:
            return f"{{% raw %}}{match[0]}{{% endraw %}}"
        return f"{{{{ '{match[0][:2]}' }}}}{_escaped(match[0][2:])}"

    return _MISREAD.sub(one, text)
