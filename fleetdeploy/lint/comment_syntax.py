"""Just enough of each language to tell its comments from its strings.

A syntax is one pattern: its group `comment` matches a comment, and its other branches step over text in
which a comment can't start. An unclosed string runs to the end, so that doubt never makes a comment.
"""

import re
from pathlib import PurePosixPath

_DOUBLE = r'"(?>\\.|[^"\\])*+"?'
_SINGLE = r"'(?>\\.|[^'\\])*+'?"
_RAW_SINGLE = r"'[^']*+'?"
_TRIPLE = r'"""(?:\\.|[^\\])*?(?:"""|\Z)|' + r"'''(?:\\.|[^\\])*?(?:'''|\Z)"
# Shebangs and directives only look like comments.
_HASH = r"\#(?!!|include|SBATCH|PBS\b|[Rr]equires\ -)[^\n]*+"
_SPACED_HASH = rf"(?<!\S)(?<!\\[ ]){_HASH}"
_SLASHES = r"(?<![^\s;,{(])(?://[^\n]*+|/\*(?:(?!/\*).)*?\*/)"
_HEREDOC = r"""(?<!<)<<[-~]?[ \t]*+["'\\]?(?P<end>[A-Za-z_][\w.-]*+).*?(?:^[ \t]*+(?P=end)$|\Z)"""
_SHELL_DOUBLE = rf'"(?>\\.|\$\((?>{_DOUBLE}|[^()"])*+\)|[^"\\])*+"?'
_YAML_BLOCK = (
    r"^(?P<indent>[ ]*+)[^\n#]*?[:-][ ]++(?>[!&]\S++[ ]++)*+[|>][-+\d]*+[ ]*+(?:\#[^\n]*+)?"
    r"(?>\n(?:(?P=indent)[ ][^\n]*+|$))++"
)


def _syntax(comment: str, *stepped_over: str) -> re.Pattern[str]:
    return re.compile("|".join([f"(?P<comment>{comment})", *stepped_over]), re.MULTILINE | re.DOTALL)


SHELL = _syntax(_SPACED_HASH, r"\\.", _HEREDOC, rf"\${_SINGLE}", r"\$\{[^}\n]*+", _SHELL_DOUBLE, _RAW_SINGLE)
PYTHON = _syntax(_HASH, _TRIPLE, _DOUBLE, _SINGLE)
_TOML = _syntax(_HASH, _TRIPLE, _DOUBLE, _RAW_SINGLE)
_RUBY_OR_PERL = _syntax(_SPACED_HASH, _HEREDOC, _DOUBLE, _SINGLE)
_YAML = _syntax(_SPACED_HASH, _YAML_BLOCK, rf"(?<![^\s\[{{,:])(?:{_DOUBLE}|(?>{_RAW_SINGLE})++)")
_C_LIKE = _syntax(
    _SLASHES, r"\\.", r'"(?>\\.|[^"\\\n])*+"?', r"'(?>\\.|[^'\\\n])*+'?", r"`(?>\\.|[^`\\])*+`?"
)
_POWERSHELL = _syntax(
    rf"<\#(?:(?!<\#).)*?\#>|{_SPACED_HASH}",
    r"""@(?P<quote>["'])\n.*?(?:^(?P=quote)@|\Z)""",
    r'"(?>`.|[^"`])*+"?',
    _RAW_SINGLE,
)
_BATCH = _syntax(r"^[ \t]*+(?:@?(?i:rem)(?!\S)|::)[^\n]*+")
_XML = _syntax(r"<!--(?:(?!<!--).)*?-->", r"<!\[CDATA\[.*?(?:\]\]>|\Z)")
_INI = _syntax(rf"^[ \t]*+(?:{_HASH}|;[^\n]*+)")
_WHOLE_LINES = _syntax(rf"^[ \t]*+{_HASH}")
# cron takes a variable's value whole, and hands a job's line to the shell.
_CRONTAB = _syntax(_SPACED_HASH, r"^[ \t]*+\w++[ \t]*+=[^\n]*+", r"\\.", r'"[^"\n]*+"?', r"'[^'\n]*+'?")

_BY_SUFFIX = {
    suffix: syntax
    for syntax, suffixes in (
        (SHELL, "sh bash zsh ksh bashrc zshrc profile bash_profile zprofile envrc"),
        (PYTHON, "py"),
        (_TOML, "toml"),
        (_RUBY_OR_PERL, "rb pl"),
        (_YAML, "yaml yml"),
        (_C_LIKE, "js mjs cjs ts jsonc json5 go"),
        (_POWERSHELL, "ps1 psm1 psd1"),
        (_BATCH, "bat cmd"),
        (_XML, "xml plist html"),
        (_INI, "ini cfg service timer socket path mount target"),
        (_WHOLE_LINES, "conf config env properties rules list fish mk tf"),
        (_CRONTAB, "cron crontab"),
    )
    for suffix in suffixes.split()
}
_BY_INTERPRETER = (
    (re.compile(r"#!.*\b(?:a|ba|da|k|z)?sh\b"), SHELL),
    (re.compile(r"#!.*\b(?:python|uv run)"), PYTHON),
    (re.compile(r"#!.*\b(?:node|deno|bun)\b"), _C_LIKE),
    (re.compile(r"#!.*\b(?:ruby|perl)"), _RUBY_OR_PERL),
    (re.compile(r"#!.*\bpwsh\b"), _POWERSHELL),
)


def syntax_of(path: str, text: str) -> re.Pattern[str] | None:
    """None where we don't know what a comment is."""
    file = PurePosixPath(path.lower().removesuffix(".j2"))
    for shebang, syntax in _BY_INTERPRETER:
        if shebang.match(text):
            return syntax
    if known := _BY_SUFFIX.get(file.name.rpartition(".")[2]):
        return known
    if file.parent.name in ("cron.d", "crontabs"):
        return _CRONTAB
    # Unix configuration with no extension (ssh_config, Dockerfile, .gitconfig) agrees on this much.
    return _WHOLE_LINES if not file.suffix or file.name.startswith(".env.") else None
