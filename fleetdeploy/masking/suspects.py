"""Finds credentials in text: by the name before them, by their place in a command or URL, by their shape.

Every repetition that could be tried from many starts is bounded, so that the time stays linear.
"""

import contextlib
import errno
import os
import re
import shlex
from collections.abc import Iterator

from fleetdeploy.masking.names import is_path, is_reference, is_secret, is_secret_name

Span = tuple[int, int]

QUOTED = r"""\\"[^\n]{0,4000}?\\"|"(?>[^"\\\n]|\\.){0,4000}+"|'[^'\n]{0,4000}+'"""
_WORD = rf"""(?!\$\(|`)(?P<secret>(?>{QUOTED}|\\.|[^\s"';&|])++|["'][^\s"']\S*)"""
_TO_THE_QUOTE = r"""(?P<secret>[^\s"'][^\n"']*)"""
_REST_OF_LINE = r"(?P<secret>[^\r\n]+)"
_NAME = r"(?P<name>[\w.-]{2,80}+)"
_NEW_NAME = rf"(?<![\w.-]){_NAME}"
_LINE_START = r"(?m)^[ \t]*+(?:(?:-|\++|export|set)[ \t]+)?"
# Up to a later option of the same command, over quoted text and continued lines.
_THEN = r"""\b(?>\\\n|\\.|"[^"\n]{0,400}"|'[^'\n]{0,400}'|[^\n|;&]){0,400}?(?<=\s)"""

# A name and its value are separate patterns, so that an innocent value can hold a further NAME=secret.
_NAMED_VALUES = [
    (re.compile(name), re.compile(value))
    for name, value in (
        (rf"{_LINE_START}{_NAME}(?::[ \t]+|[ \t]+=[ \t]*|=[ \t]+|=(?=\S*+\r?$))", _REST_OF_LINE),
        (
            rf"""{_NEW_NAME}\\?["']?\]?[ \t]{{0,40}}(?:=>|:=|:-|=(?!=))"""
            r"""(?:[ \t]*(?=["'])|(?<=[ \t]=)[ \t]*)?""",
            _WORD,
        ),
        (rf"""{_NEW_NAME}\\?["'][ \t]*:[ \t]*""", rf"(?P<secret>{QUOTED}|\[[^\]\n]*\]|[^\s,{{}}\[\]]+)"),
        (rf"""\(["']{_NAME}["'],[ \t]*""", rf"(?P<secret>{QUOTED})"),
        (rf"{_NEW_NAME}:[ \t]+", rf"""(?P<secret>{QUOTED}|(?:(?i:bearer|basic|token|bot) +)?[^\s"']+)"""),
        (rf"""(?<=[\s=]["']){_NAME}(?::(?!//) *|=)""", _TO_THE_QUOTE),
        (r"(?<![\w-])--?(?P<name>[A-Za-z][\w-]{2,60}+)[ \t]+(?![-<>])", _WORD),
        (rf"\b(?:ENV|ARG|SetEnv|setenv)[ \t]+{_NAME}[ \t]+", _REST_OF_LINE),
        (rf"""\bname:[ \t]+["']?{_NAME}["']?,?\s+value:[ \t]+""", _REST_OF_LINE),
        (rf"<{_NAME}>", r"(?P<secret>[^<\n]+)(?=</)"),
    )
]
_YAML_BLOCK = re.compile(rf"(?m)^(?P<indent>[ \t]*+)(?:- )?{_NAME}:[ \t]*(?:[|>][+-]?)?[ \t]*\r?$")

_BY_POSITION = [
    re.compile(pattern)
    for pattern in (
        r"""://[^\s/:"']{0,200}+:(?P<secret>(?!\d{2,5}/[^\s"]{0,400}?/)[^\s"]{1,400}?)"""
        r"""@(?![^\s/"']{0,400}@)""",
        r"""(?i:https?)://(?P<secret>[^\s/:@"']{12,400}+)(?::[^\s/@]{0,400})?@""",
        r"""\b(?:Bearer|bearer|Basic) +(?P<secret>[\w.~+/=:-]{8,})""",
        rf"\b(?:curl|wget|http|l?ftp|smbclient){_THEN}(?:-[a-zA-Z]{{0,6}}[uU]|--(?:proxy-)?user)[ =]?"
        r"""(?P<quote>["'])?[^\s:,%"']*[:,%](?P<secret>(?(quote)[^\n"']|[^\s"'])+)""",
        rf"\b(?:mysql|mariadb)[\w-]{{0,20}}+{_THEN}-p{_WORD}",
        rf"\b(?:sshpass|ncftp\w{{0,8}}|mongo\w{{0,8}}|(?:docker|podman) login|7z[a-z]?)"
        rf"{_THEN}-p[ \t]*{_WORD}",
        rf"\b(?:redis|valkey)-cli{_THEN}-a[ \t]+{_WORD}",
        rf"\b(?:mosquitto_[ps]ub|ipmitool|sqlcmd|zip|unzip){_THEN}-P[ \t]+{_WORD}",
        rf"\bldap\w{{1,10}}{_THEN}-w[ \t]+{_WORD}",
        rf"\b(?:openssl|send[eE]mail){_THEN}-(?:k|xp)[ \t]+{_WORD}",
        rf"\bsqlplus{_THEN}\w{{1,40}}/(?P<secret>[^\s@]+)",
        r"""\b(?:echo|printf)[ \t]+(?P<secret>[^\n|;]{1,200}?)[ \t]*\|[^\n|;]{0,200}?"""
        r"(?:sudo -\w{0,4}S|--pass(?:word-stdin|phrase-fd)|chpasswd)",
        r"(?m)(?:^[ \t]*+(?:requirepass|masterauth|password)[ \t]+(?![=:])|\bpass:(?=\S)"
        rf"|\blogin[ \t]+\S{{1,200}}[ \t]+password[ \t]+){_WORD}",
        r"(?i)\b(?:IDENTIFIED BY|PASSWORD)[ \t]+(?P<secret>'[^'\n]*')",
        r"hooks\.slack\.com/\w+/(?P<secret>[\w/]+)",
        r"/(?:webhooks?|hooks|api/push|with/key|cron)/"
        r"(?P<secret>(?=[\w/-]{0,99}[\dA-Z])[\w/-]{10,})(?![\w/.-])",
        r"(?:hc-ping\.com|nosnch\.in|cronitor\.link|ntfy\.sh)/(?P<secret>[\w/-]+)",
    )
]
_BY_SHAPE = re.compile(
    # A host key's fingerprint and a public key are there to be read.
    r"SHA256:[A-Za-z0-9+/]{43}|\b(?:ssh|ecdsa)-[\w@.-]{1,60} AAAA[A-Za-z0-9+/]+"
    r"|(?P<secret>(?<!\d)\d{6,12}:[\w-]{30,}"
    r"|(?<![A-Za-z0-9])(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|[sr]k[-_]|hf_|npm_|pypi-|tskey-|AIza"
    r"|dop_v1_|SG\.|hvs\.)(?=[\w.-]{0,60}[\dA-Z])[\w.-]{16,}"
    r"|(?<![A-Za-z0-9])(?:AKIA|ASIA)[A-Z0-9]{16}"
    r"|(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"
    # A long run of mixed capitals, small letters and digits is a key, whatever stands before it.
    r"|(?<![A-Za-z0-9+])(?=[A-Za-z+]*+\d)(?=[A-Z0-9+]*+[a-z])(?=[a-z0-9+]*+[A-Z])[A-Za-z0-9+]{32,}={0,2})"
)
_URL = re.compile(r"""(?i:https?)://[^\s"'<>]+""")
_OPAQUE_URL_PART = re.compile(
    r"(?<=[/=])(?:[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|(?=[A-Za-z]*+\d)[A-Za-z0-9]{20,}+)"
)
# As in `cat: secret.sh: Permission denied`.
_SYSTEM_ERROR = re.compile(
    rf"(?mi)(?<=: )(?:{'|'.join(re.escape(os.strerror(code)) for code in errno.errorcode)}"
    r"|(?:command )?not found|not a regular file)(?=[;,)]|\r?$)"
)
_DUMPED_VARIABLE = re.compile(rf"{_LINE_START}[A-Z][A-Z0-9_]*=(?P<secret>[^\r\n]{{8,}})")
_ASSIGNED = re.compile(rf"{_LINE_START}(?P<name>\w{{2,80}}+)=(?P<value>[^\r\n]+)")
_BARE_WORD = re.compile(r"""(?<=[ \t])["']?(?P<secret>[A-Za-z][A-Za-z0-9]{7,63}+)["']?(?![^\s;|&)])""")
_CALLS_ITSELF_ONE = re.compile(
    r"(?i)(?:(?<!by)(?<!com)pass(?:w[o0]?r?d)?|s[e3]cr[e3]t|pwd)\d*(?<!\D\d)$|(?:passw[o0]?r?d|s[e3]cr[e3]t)\d$"
)


def suspect_spans(text: str) -> Iterator[Span]:
    yield from _by_name(text)
    yield from _below_secret_keys(text)
    for pattern in _BY_POSITION:
        yield from (
            match.span("secret") for match in pattern.finditer(text) if not is_reference(match["secret"])
        )
    yield from (match.span() for match in _BY_SHAPE.finditer(text) if match["secret"])
    for url in _URL.finditer(text):
        yield from (part.span() for part in _OPAQUE_URL_PART.finditer(text, *url.span()))


def dumped_variables(text: str) -> Iterator[Span]:
    """What `env`, `set -x` or `cat .env` prints. In a .env file, an innocent name proves nothing."""
    return (match.span("secret") for match in _DUMPED_VARIABLE.finditer(text) if not is_path(match["secret"]))


def assigned_values(text: str) -> Iterator[tuple[str, str]]:
    """The names and values of lines such as `set -x` prints."""
    for match in _ASSIGNED.finditer(text):
        with contextlib.suppress(ValueError):
            yield from ((match["name"], word) for word in shlex.split(match["value"][:4000])[:1])


def bare_passwords(text: str) -> Iterator[Span]:
    """An argument of letters and digits that ends by calling itself a password, as `secret123` does."""
    for word in _BARE_WORD.finditer(text):
        if not word["secret"].isalpha() and _CALLS_ITSELF_ONE.search(word["secret"]):
            yield word.span("secret")


def _by_name(text: str) -> Iterator[Span]:
    for name_pattern, value_pattern in _NAMED_VALUES:
        masked_to = 0
        for name in name_pattern.finditer(text):
            if name.start() < masked_to or not is_secret_name(name["name"]):
                continue
            value = not _SYSTEM_ERROR.match(text, name.end()) and value_pattern.match(text, name.end())
            if value and is_secret(name["name"], value["secret"]):
                masked_to = value.end()
                yield value.span("secret")


def _below_secret_keys(text: str) -> Iterator[Span]:
    """In YAML, all that is nested under `password: |` or `secrets:`."""
    position = 0
    for key in _YAML_BLOCK.finditer(text):
        if key.start() >= position and is_secret_name(key["name"]):
            nested = re.compile(
                rf"(?>\r?\n[ \t]*(?=\r?\n))*+\r?\n{key['indent']}(?:[ \t]+|- )(?P<secret>[^\r\n]+)"
            )
            position = key.end()
            while line := nested.match(text, position):
                position = line.end()
                yield line.span("secret")
