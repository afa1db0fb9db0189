"""Where a literal is only spoken of: in a message, a sample or a pattern."""

import re
from functools import cached_property

from fleetdeploy.lint.hits import Hit, Text

_PRINTS = re.compile(
    r"""[ \t]*(?:echo|printf?|puts|console\.\w+|Write-(?:Host|Warning|Error)|(?:log(?:ger|ging)?[._])?"""
    r"""(?:log|info|warn(?:ing)?|err(?:or)?)|die|fail|fatal)[ (]"""
)
_DOES_MORE = re.compile(r"[|;](?!\s*\Z)|&&|(?<![-=])>(?!&2)|\$\(|\\\Z|file=(?!sys\.)")
_QUOTED = re.compile(r"""(["'`])(?>\\.|(?!\1).)*+\1""")
_SENTENCE = re.compile(r"[^\w$]*[A-Z][a-z]+:? ")
_PATTERN = re.compile(
    r"""(?:\bs[|#]|"(?:find|search)": "|\bgrep (?:-\w+ )*["']|\bre\.\w+\(r?["'][^"'\n]*"""
    r"""|"(?:Bash|Read|Write|Edit)\([^"\n]*|\br["'][^"'\n]*(?:\(\?:|\[\^)[^"'\n]*)\Z"""
)
_IN_A_REGEX = re.compile(r"""[\s(,=\[:!|&]/(?![/*])(?:\\.|[^\\/\n"'`])*\\?\Z""")
_IN_A_HOSTS_FILE = re.compile(r"[ \t]+[a-z][\w.-]*(?:[ \t]+[a-z][\w.-]*)*[ \t]*\n")
_ENDS_A_KEY = re.compile(r'[^"\n]*": ?(?:\{|true)')  # a program's note about that path or command
_JAVASCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
# What `cat` or a long `echo` only shows, a block comment, and a docstring that Python 3 can't parse.
_HELP = re.compile(
    r"""(?ms)^[ \t]*cat +(?:>&2 +)?<<-? ?["'\\]?(\w+)["']?(?: +>&2)? *$.*?(?:^[ \t]*\1$|\Z)"""
    r"""|^[ \t]*echo (?:-e )?"[^"\n]*\n[^"]*"[ \t]*$|^[ \t]*<#.*?(?:#>|\Z)"""
)
_DOCSTRING = re.compile(r"""(?ms)(?:\A|:[ \t]*\n)(?>\s|#[^\n]*+)*+[ru]?("{3}|'{3}).*?\1""")
_FENCE = re.compile(r"(?ms)^[ \t]*```(\w*).*?(?:^[ \t]*```|\Z)")
_CODE = ("bash", "sh", "shell", "zsh", "fish", "console", "powershell", "cmd", "python", "js", "javascript")
_COMMAND = re.compile(r"\n[ \t$]*[a-z][\w./-]* [^\n]*\Z")
_INLINE_COMMAND = re.compile(r"`[a-z][\w./-]* [^`\n]*\Z")
_ORDER = re.compile(
    r"(?i)(?:\b(?:run|execute|call|use|read|load|open|see|check|write|save|store|keep|append|put|cd|key"
    r"|work(?:space|ing dir\w*)?)\b|运行|执行|读取|写入|保存|使用|工作目录)[^\n]{0,60}\Z"
)


class Mentions:
    def __init__(self, text: Text, *, is_a_script: bool, is_a_skill: bool) -> None:
        self._text, self._is_a_script, self._is_a_skill = text, is_a_script, is_a_skill

    def holds(self, hit: Hit) -> bool:
        if _PATTERN.search(hit.before) or any(start <= hit.start < end for start, end in self._passages):
            return True
        if self._text.source.path.endswith(".json") and _ENDS_A_KEY.match(hit.after):
            return True
        if hit.kind == "host" and hit.before.endswith("\n") and _IN_A_HOSTS_FILE.match(hit.after):
            return True
        if _JAVASCRIPT.search(self._text.source.path) and _IN_A_REGEX.search(hit.before):
            return True
        if self._is_a_skill:
            return self._language_at(hit) is not None and not self.is_in_code(hit)
        return self._is_a_script and _is_in_a_message(hit)

    def is_in_code(self, hit: Hit) -> bool:
        """In a block of Markdown that says it is code, or in a bare one after a command."""
        language = self._language_at(hit)
        return language in _CODE or (language == "" and bool(_COMMAND.search(hit.before)))

    def is_only_described(self, hit: Hit) -> bool:
        """In the prose of instructions, with no command or order before it on its line."""
        is_ordered = _INLINE_COMMAND.search(hit.before) or _ORDER.search(hit.before)
        return self._language_at(hit) is None and not is_ordered

    def _language_at(self, hit: Hit) -> str | None:
        return next(
            (each[1].lower() for each in self._blocks if each.start() <= hit.start < each.end()), None
        )

    @cached_property
    def _blocks(self) -> list[re.Match[str]]:
        return list(_FENCE.finditer(self._text.text))

    @cached_property
    def _passages(self) -> list[tuple[int, int]]:
        path, text = self._text.source.path.lower(), self._text.text
        passage = _DOCSTRING if path.endswith(".py") else _HELP
        return [each.span() for each in passage.finditer(text)] if self._is_a_script else []


def _is_in_a_message(hit: Hit) -> bool:
    """In a string that is only printed, or that reads as a sentence."""
    lead = hit.before.rpartition("\n")[2]
    line = lead + hit.literal + hit.after.partition("\n")[0]
    string = next((each for each in _QUOTED.finditer(line) if each.start() < len(lead) < each.end()), None)
    if not string or not (words := lead[string.start() + 1 :]):
        return False
    if _DOES_MORE.search(_QUOTED.sub("", line)) or "$(" in words:
        return False
    return bool(_PRINTS.match(line) or _SENTENCE.match(words))
