"""Finds credentials where the configs of servers write them: in XML, after a directive, in a column.

As in `suspects`, every repetition that could be tried from many starts is bounded.
"""

import re
from collections.abc import Iterator

from fleetdeploy.masking.names import is_path, is_reference, is_secret, is_secret_name, snake_case
from fleetdeploy.masking.suspects import QUOTED, Span

_NAME = r"(?P<name>[\w.:/@\[\]-]{2,120}+)"
_WORD = rf"""(?P<secret>{QUOTED}|[^\s"']\S{{0,999}}?(?=;?(?:\s|\Z)))"""
_START = r"^[ \t]*+(?:[#;]++[ \t]*+)?"  # a password that was commented out is still one
_END = r"[ \t]*+;?[ \t]*+(?:#[^\n]*+)?\r?$"

_ATTRIBUTE = r"""(?>\s{1,200}+[\w:.-]{1,80}+\s{0,9}+=\s{0,9}+(?:"[^"]{0,4000}+"|'[^']{0,4000}+'))"""
_NAMING = rf"""\s{{1,200}}+(?i:[\w:]{{0,20}}?(?:name|key|id))\s{{0,9}}=\s{{0,9}}["']{_NAME}["']"""
_VALUE = (
    r"""\s{1,200}+(?i:[\w:]{0,20}?(?:value|val|content|default))\s{0,9}=\s{0,9}"""
    r"""(?P<quote>["'])(?P<secret>(?:(?!(?P=quote)).){1,4000})"""
)
_TAG = rf"<[\w:.-]{{1,80}}+{_ATTRIBUTE}{{0,12}}?"
_TEXT = r"\s{0,200}+(?P<secret><!\[CDATA\[(?s:.){0,4000}?\]\]>|[^<]{1,4000}?)\s{0,200}+</"
_HOLDER = rf"\s{{0,200}}+<(?i:[\w:.-]{{0,40}}?value|string|data){_ATTRIBUTE}{{0,12}}+>"

# The name says whether the value is secret.
_NAMED = (
    # XML
    rf"{_TAG}{_NAMING}{_ATTRIBUTE}{{0,12}}?{_VALUE}",
    rf"{_TAG}{_VALUE}(?P=quote){_ATTRIBUTE}{{0,12}}?{_NAMING}",
    rf"{_TAG}{_NAMING}{_ATTRIBUTE}{{0,12}}+\s{{0,9}}>(?:{_HOLDER})?{_TEXT}",
    rf"<(?P<name>[\w:.-]{{2,80}}+){_ATTRIBUTE}{{0,12}}?{_VALUE}",
    rf"<(?P<name>[\w:.-]{{2,80}}+){_ATTRIBUTE}{{0,12}}+>(?:{_HOLDER})?{_TEXT}",
    rf"(?i:name|key)>{_NAME}</[\w:.-]{{1,80}}+>"
    rf"(?:\s{{0,200}}+<[\w-]{{1,40}}type>[^<]{{0,99}}+<[^>]{{0,99}}+>)?"
    rf"{_HOLDER}{_TEXT}",
    # nginx, Apache, HAProxy, Caddy, Docker, fish and csh
    r"(?i)(?<![\w-])(?:\w{1,9}_param|\w{0,9}_?set_header|add_header|header_up|(?:set|add)-header|define"
    r"|header[ \t]+(?:always[ \t]+)?(?:set|add|append)|requestheader[ \t]+(?:set|add|append)"
    rf"""|php_\w{{0,6}}value|(?:pre)?setenv|env|set(?:[ \t]+-\w{{1,4}})?)"""
    rf"""[ \t]+["'$]?{_NAME}["']?[ \t]+(?![=:])"""
    rf"(?:(?:bearer|basic|token)[ \t]+)?{_WORD}",
    # PHP's define(), Erlang's terms, and pairs in a list
    rf"""[(\[{{][ \t]{{0,9}}["']?{_NAME}["']?[ \t]{{0,9}},\s{{0,99}}(?:<<)?(?P<secret>{QUOTED})"""
    r"(?:>>)?\s{0,99}(?:[)}]|,[ \t]*(?i:true|false))",
    # Kubernetes and its like, in JSON or with the value first
    rf"""["']?\b(?i:name|key)["']?[ \t]{{0,9}}[:=][ \t]{{0,9}}["']?{_NAME}["']?,?\s{{1,200}}+"""
    rf"""["']?(?i:value)["']?[ \t]{{0,9}}[:=][ \t]{{0,9}}(?P<secret>{QUOTED}|[^\s|>][^\r\n]*+)""",
    rf"""(?i:"(?:name|key)"):"{_NAME}",(?i:"value"):(?P<secret>{QUOTED})""",
    rf"""(?:-[ \t]{{1,9}}|\{{\s{{0,99}})["']?value["']?:[ \t]{{0,9}}"""
    rf"""(?P<secret>{QUOTED}|[^\s,][^\r\n,]{{0,999}}+),?"""
    rf"""\s{{0,200}}+["']?name["']?:[ \t]{{0,9}}["']?{_NAME}""",
    rf"""\bname:[ \t]{{1,9}}["']?{_NAME}["']?\s{{1,200}}+value:[ \t]{{1,9}}[|>][+-]?\r?\n"""
    r"(?P<indent>[ \t]++)(?P<secret>[^\n]*+(?>\n(?P=indent)[^\n]*+)*+)",
)
# `NAME value`. Words are common there, so the name must end in what it holds.
_DIRECTIVES = (
    rf"{_START}(?:option[ \t]+)?(?P<name>[\w.-]{{2,80}}+)[ \t]+(?![=:{{]){_WORD}{_END}",
    rf"{_START}(?P<name>\w{{1,40}}+(?>[.-]\w{{1,40}}+){{1,12}}+)[:=](?P<secret>[^\s/:=][^\r\n]*+)",
    r"""(?<![\w.$-])(?P<name>[\w-]{2,80}+)[ \t]+(?P<secret>"[^"\s]{1,400}+")(?=[ \t]*;)""",
)
_HOLDS_ONE = re.compile(
    r"(?:passw(?:or)?d|pass_?phrase|secret|token|psk|credentials?|community"
    r"|(?:^|_|root|bind|admin)pw|(?:^|_)pwd|(?<!by)(?<!com)"
    r"(?<!proxy_)(?<!cgi_)(?<!wsgi_)(?<!grpc_)(?<!cached_)pass"
    r"|(?:api|access|auth|secret|private|licen[cs]e|preshared|shared|encryption|wep)_?key)\d?$"
)

_BY_POSITION = (
    # HAProxy
    rf"\bstats[ \t]+auth[ \t]+[^\s:]{{1,200}}+:{_WORD}",
    rf"\buser[ \t]+\S{{1,200}}+[^\n]{{0,200}}?[ \t](?:insecure-password[ \t]+"
    rf"""|(?:pass|password|secret)[ \t]+(?=["']))(?!is\b){_WORD}""",
    rf"{_START}user[ \t]+\S{{1,200}}+[ \t]+(?:groups[ \t]+\S{{1,200}}+[ \t]+)?password[ \t]+{_WORD}",
    # .netrc, fetchmail and redis
    rf"{_START}(?:machine|default|poll)[ \t][^\n]{{0,400}}?\bpass(?:word)?[ \t]+{_WORD}",
    rf"{_START}(?:requirepass|masterauth|sentinel[ \t]+(?:auth-pass[ \t]+\S+|sentinel-pass))"
    rf"[ \t]+{_WORD}",
    # PgBouncer's userlist.txt
    rf"""{_START}"[^"\n]{{1,200}}+"[ \t]+"(?P<secret>(?:[^"\n]|""){{1,999}}+)"(?:[ \t]+"[^"\n]*+")?{_END}""",
    # postfix
    r"^(?:\[[\w.:-]{1,200}+\]|[\w@-]{1,99}+\.[\w.@-]{1,200}+)(?::\w{1,20}+)?[ \t]+"
    r"(?!smtp:|relay:|lmtp:|error:|https?:|[\d.]+:|[\w.-]+:\d+\r?$)[^\s:]{1,200}+:(?P<secret>[^\s/\[]\S*+)\r?$",
    r"_password_maps[ \t]*=[ \t]*static:[^\s:]{1,200}+:(?P<secret>[^\s,]+)",
    # snmpd
    rf"{_START}(?:r[ow]community6?|trapcommunity|com2sec6?(?:[ \t]+\S+){{2}}|authcommunity[ \t]+\S+"
    rf"|(?:trap2?|inform)sink[ \t]+\S+|snmp-server[ \t]+community)[ \t]+{_WORD}",
    rf"{_START}createUser[ \t][^\n]{{0,200}}?\b(?:MD5|SHA[\d-]{{0,4}})[ \t]+(?P<secret>[^\r\n]+)",
    # ppp's chap-secrets, IPsec, OpenWrt, Asterisk and Caddy
    rf"""{_START}(?:[\w@.\\-]{{1,99}}+|"[^"\n]{{1,99}}+")"""
    rf"""[ \t]+(?:\*|pptpd|l2tpd)[ \t]+(?![*\d/,-]+\s){_WORD}"""
    rf"(?:[ \t]+(?:\*|[\d./]{{7,18}}))?{_END}",
    rf":[ \t]+(?:PSK|EAP|XAUTH|NTLM)[ \t]+{_WORD}",
    rf"{_START}option[ \t]+key[ \t]+{_WORD}",
    rf"{_START}register[ \t]*=>[ \t]*[^\s:]{{1,99}}+:(?P<secret>[^\s@]+)@",
    # SQL, and the addresses of databases that are no URL
    r"(?i)\bIDENTIFIED\s{1,99}(?:(?:WITH|VIA)\s{1,99}\S{1,99}\s{1,99})?(?:BY|AS|USING)\s{1,99}"
    rf"(?:PASSWORD\b\s{{0,9}}\(?)?{_WORD}",
    r"(?i)\bPASSWORD(?:\s{0,9}\(|\s{1,9}FOR\s[^=\n]{1,200}=\s{0,9}|\s{1,9}E?)(?P<secret>'[^'\n]*')",
    r"\bjdbc:oracle:\w{1,9}:\w{1,99}/(?P<secret>[^\s@]{1,400})@",
    r"(?<![\w.-])[\w.-]{1,99}+:(?P<secret>\S{1,200}?)@(?:tcp|unix)\(",
    # A password's hash can be guessed at.
    r"(?P<secret>\$(?:[156y7]|2[abxy]?|apr1|gy|argon2\w{1,2}|pbkdf2[\w-]{0,9})\$[\w./$=,+-]{16,}"
    r"|\{(?:S?SHA\d{0,3}|S?MD5|CRYPT|PLAIN)\}[^\s:\"'<]{4,}|SCRAM-SHA-256\$[\w:$+/=]{16,})",
    r"-----BEGIN OpenVPN Static key V1-----(?P<secret>[\s\da-f]+)",
)
_ACL_RULES = rf"(?:{_START}user|\b(?i:ACL SETUSER))[ \t]+\S+[ \t][^\n]*+"  # redis
_ACL_PASSWORD = re.compile(r"(?<=[ \t]>)\S+")
_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")


def directive_spans(text: str) -> Iterator[Span]:
    """None holds a line end."""
    for start, end in _spans(text):
        yield from (line.span() for line in _LINE.finditer(text, start, end))


def _spans(text: str) -> Iterator[Span]:
    for match in _matches(text, *_NAMED):
        name = re.split(r"[:/\[]", match["name"].rstrip("]"))[-1]
        if is_secret_name(name) and is_secret(name, match["secret"]) and not _is_variable(match["secret"]):
            yield match.span("secret")
    for match in _matches(text, *_DIRECTIVES):
        value = match["secret"]
        is_plain = _is_variable(value) or is_path(value) or value.lower() in ("on", "off")
        if _HOLDS_ONE.search(snake_case(match["name"])) and not is_plain:
            yield match.span("secret")
    for match in _matches(text, *_BY_POSITION):
        if not is_reference(match["secret"]):
            yield match.span("secret")
    for rules in _matches(text, _ACL_RULES):
        yield from (each.span() for each in _ACL_PASSWORD.finditer(text, *rules.span()))


def _matches(text: str, *patterns: str) -> Iterator[re.Match[str]]:
    """Compiled on first use: that is slow, and most commands show no diff and no output."""
    return (match for pattern in patterns for match in re.finditer(pattern, text, re.MULTILINE))


def _is_variable(value: str) -> bool:
    """As nginx's `$http_authorization`, or Spring's `${db.password}`."""
    return is_reference(value) or bool(re.fullmatch(r"""["']?\$(?:[a-z]+_[a-z_]+|\{[\w.]+\})["']?""", value))
