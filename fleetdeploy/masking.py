"""Keeps credentials out of everything that we print or store.

Masking errs towards hiding: a keyed digest of the whole text still shows that it changed.
"""

import hmac
import re
from collections.abc import Iterable
from urllib.parse import quote

from fleetdeploy.text import to_bytes

MASK = "***"
_SHORTEST_KNOWN_VALUE = 4

_SECRET_WORDS = re.compile(
    r"passw(?:or)?d|passphrase|secret|token(?!s|iz)|credential|apikey|accesskey|authkey|privatekey|webhook"
    r"|(?:^|_)(?:key|pass|pwd|pw|pat|psk|auth|authorization|bearer|cookie|sig|signature|salt|dsn)(?:_|$)"
    r"|(?:db|pg|ssh|smtp|mysql)pass"
)
_ABOUT_A_SECRET = re.compile(
    r"_(?:file|path|dir|name|type|command|cmd|sock|stdin|ttl|timeout|length)$|^(?:pwd|proxy_pass)$"
    r"|(?:public|pub|sort|primary|cache|host|routing)_key$"
)
_REFERENCE = re.compile(r"\$\{?[A-Z_][A-Z0-9_]*\}?|\$\{\w+\}|\$\(.*|`.*|(?i:true|false|yes|no|none|null)|")
_PATH = re.compile(r"(?:~|\.{1,2}|\$\{?\w+\}?|\{\{.*?\}\}|/[A-Z]?[a-z_.][a-z0-9_.-]*|\.ssh)(?:/[^/\n+=]+)+")

_QUOTED = r"""\\"[^\n]*?\\"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
_WORD = rf"""(?P<secret>(?:{_QUOTED}|\$\([^)\n]*\)|\\.|[^\s"';&|])+|["'][^\s"']\S*)"""
_NAME = r"(?<![\w.-])(?P<name>[\w.-]{2,80})"
_SAME_COMMAND = r"\b[^\n|;&]{0,400}?[ \t]"

# Each pattern finds only the name, so that an innocent value can hold a further NAME=secret.
_NAMED_VALUES = [
    (re.compile(name), re.compile(value))
    for name, value in (
        (
            r"(?m)^[ \t]*(?:-[ \t]+)?(?P<name>[\w.-]{2,80})(?::[ \t]+|[ \t]+=[ \t]*)",
            r"(?P<secret>[^\r\n]+)",
        ),
        (rf"""{_NAME}\\?["']?[ \t]*(?:=>|:=|=(?!=))(?:[ \t]*(?=["'])|(?<=[ \t]=)[ \t]*)?""", _WORD),
        (rf"""{_NAME}\\?["'][ \t]*:[ \t]*""", rf"(?P<secret>{_QUOTED}|[^\s,{{}}\[\]]+)"),
        (rf"{_NAME}:[ \t]+", rf"""(?P<secret>{_QUOTED}|(?:(?i:bearer|basic|token|bot) +)?[^\s"']+)"""),
        (r"""(?<=["'])(?P<name>[\w-]{2,80}):(?!//)""", r"""(?P<secret>[^\s"'][^\n"']*)"""),
        (r"(?<![\w-])--?(?P<name>[A-Za-z][\w-]{2,60})[ \t]+(?![-<>])", _WORD),
        (r"<(?P<name>[\w.-]{2,80})>", r"(?P<secret>[^<\n]+)(?=</)"),
    )
]

_KEY_END = r"-----END [A-Z ]{0,40}PRIVATE KEY[A-Z ]{0,10}-----"
_PRIVATE_KEY = re.compile(
    rf"(?s)(-----BEGIN [A-Z ]{{0,40}}PRIVATE KEY[A-Z ]{{0,10}}-----)(.*?)({_KEY_END}|\Z)"
)

_BY_POSITION = [
    re.compile(pattern)
    for pattern in (
        r"""://[^\s/:@"']{0,200}:(?P<secret>(?!\d+/)[^\s"]{1,400}?)@(?![^\s/"']*@)""",
        r"""(?i:https?)://(?P<secret>[^\s/:@"']{12,400})(?::[^\s/@]*)?@""",
        r"""\b(?:Bearer|bearer|Basic) +(?P<secret>[\w.~+/=:-]{8,})""",
        rf"\b(?:curl|wget|http|ftp|lftp){_SAME_COMMAND}(?:-[a-zA-Z]{{0,6}}[uU]|--(?:proxy-)?user)[ =]?"
        r"""["']?[^\s:,"']*[:,](?P<secret>[^\s"']+)""",
        rf"\b(?:mysql|mariadb)[\w-]*{_SAME_COMMAND}-p{_WORD}",
        rf"\b(?:sshpass|mongo\w*|(?:docker|podman) login|7z[a-z]?){_SAME_COMMAND}-p[ \t]*{_WORD}",
        rf"\b(?:redis|valkey)-cli{_SAME_COMMAND}-a[ \t]+{_WORD}",
        rf"\b(?:mosquitto_\w+|ipmitool|zip|unzip){_SAME_COMMAND}-P[ \t]+{_WORD}",
        rf"\bldap\w+{_SAME_COMMAND}-w[ \t]+{_WORD}",
        rf"(?m)(?:^[ \t]*(?:requirepass|masterauth|password)[ \t]+(?![=:])|\bpass:(?=\S)){_WORD}",
        r"(?i)\bIDENTIFIED BY[ \t]+(?P<secret>'[^'\n]*')",
        r"hooks\.slack\.com/\w+/(?P<secret>[\w/]+)",
        r"/(?:webhooks?|hooks|api/push)/(?P<secret>[\w/-]{10,})",
        r"(?:hc-ping\.com|nosnch\.in|cronitor\.link|ntfy\.sh)/(?P<secret>[\w/-]+)",
        r"(?<!\d)(?P<secret>\d{6,12}:[\w-]{30,})",
        r"(?<![A-Za-z0-9])(?P<secret>(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|[sr]k[-_]|hf_|npm_|pypi-"
        r"|tskey-|AIza|dop_v1_|SG\.|hvs\.)(?=[\w.-]*[\dA-Z])[\w.-]{16,}|(?:AKIA|ASIA)[A-Z0-9]{16})",
        r"(?<![\w-])(?P<secret>eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
        # A long run of mixed capitals, small letters and digits is a key, whatever stands before it.
        r"(?<![A-Za-z0-9+])(?=[A-Za-z0-9+]*?\d)(?=[A-Za-z0-9+]*?[a-z])(?=[A-Za-z0-9+]*?[A-Z])"
        r"(?P<secret>[A-Za-z0-9+]{32,}={0,2})",
    )
]
_URL = re.compile(r"""(?i:https?)://[^\s"'<>]+""")
_OPAQUE_URL_PART = re.compile(
    r"(?<=[/=])(?:[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|(?=[A-Za-z]*\d)[A-Za-z0-9]{20,})(?![A-Za-z0-9])"
)


def is_secret_name(name: str) -> bool:
    """Whether a variable, option or key of this name holds a credential itself."""
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).lower().strip("_")
    return bool(_SECRET_WORDS.search(snake)) and not _ABOUT_A_SECRET.search(snake)


def is_secret(name: str, value: str) -> bool:
    """As `is_secret_name`, but a path or a `$REFERENCE` only says where the secret is."""
    bare = re.sub(r"^(?i:bearer|basic|token) +", "", value.strip("\"'\\"))
    if not is_secret_name(name) or _REFERENCE.fullmatch(bare):
        return False
    return not (_PATH.fullmatch(bare) and not re.search(r"(?i)passw", name))


class Redactor:
    """Masks text and makes keyed digests for one agent."""

    def __init__(self, key: bytes = b"", known_values: Iterable[str] = ()) -> None:
        self._key = key
        self._values = frozenset(known_values)
        lines = {line.strip() for value in self._values for line in value.splitlines()}
        spellings = {
            spelling
            for line in lines
            if len(line) >= _SHORTEST_KNOWN_VALUE
            for spelling in (line, quote(to_bytes(line), safe=""), line.replace("'", "'\"'\"'"))
        }
        longest_first = sorted(spellings, key=len, reverse=True)
        self._known = re.compile("|".join(map(re.escape, longest_first))) if spellings else None

    def knowing(self, values: Iterable[str]) -> "Redactor":
        return Redactor(self._key, self._values.union(values))

    def digest(self, data: bytes | str) -> str:
        raw = to_bytes(data) if isinstance(data, str) else data
        return hmac.digest(self._key, raw, "sha256")[:16].hex()

    @property
    def key_id(self) -> str:
        """Tells whether two snapshots' digests can be compared."""
        return self.digest("key id")[:12]

    def mask(self, text: str) -> str:
        """The text with each credential replaced by `***`. It keeps its number of lines."""
        text = _PRIVATE_KEY.sub(lambda key: key[1] + re.sub(r"[^\r\n]+", MASK, key[2]) + key[3], text)
        spans = [match.span() for match in self._known.finditer(text)] if self._known else []
        return _blank(text, spans + _suspect_spans(text))

    def mask_value(self, name: str, value: str) -> str:
        return MASK if is_secret(name, value) else self.mask(value)


def _suspect_spans(text: str) -> list[tuple[int, int]]:
    spans = []
    for name_pattern, value_pattern in _NAMED_VALUES:
        for name in name_pattern.finditer(text):
            value = value_pattern.match(text, name.end()) if is_secret_name(name["name"]) else None
            if value and is_secret(name["name"], value["secret"]):
                spans.append(value.span("secret"))
    for pattern in _BY_POSITION:
        found = (
            match for match in pattern.finditer(text) if not _REFERENCE.fullmatch(match["secret"].strip('"'))
        )
        spans += [match.span("secret") for match in found]
    for url in _URL.finditer(text):
        spans += [part.span() for part in _OPAQUE_URL_PART.finditer(text, *url.span())]
    return spans


def _blank(text: str, spans: list[tuple[int, int]]) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join(pieces) + text[position:]
