"""Finds credentials in text: by the name before them, by their place in a command or URL, by their shape.

Every repetition that could be tried from many starts is bounded, so that the time stays linear.
"""

import contextlib
import errno
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from fleetdeploy.masking.values import is_path, is_reference, is_secret, is_secret_name, snake_case
from fleetdeploy.regex import regex

Span = tuple[int, int]

_QUOTED = r"""\\"[^\n]{0,4000}?\\"|"(?>[^"\\\n]|\\.){0,4000}+"|'[^'\n]{0,4000}+'"""
_WORD = rf"""(?!\$\(|`)(?P<secret>(?>{_QUOTED}|\\.|[^\s"';&|])++|["'][^\s"']\S*)"""
_TO_THE_QUOTE = r"""(?P<secret>[^\s"'][^\n"']*)"""
_REST_OF_LINE = r"(?P<secret>[^\r\n]+)"
_NAME = r"(?P<name>[\w.-]{2,80}+)"
_NEW_NAME = rf"(?<![\w.-]){_NAME}"
_LINE_START = r"(?m)^[ \t]*+(?:(?:-|\++|export|set)[ \t]+)?"
# Up to a later option of the same command, over quoted text and continued lines.
_THEN = r"""\b(?>\\\n|\\.|"[^"\n]{0,400}"|'[^'\n]{0,400}'|[^\n|;&]){0,400}?(?<=\s)"""
_LONG_QUOTED = (
    r"""(?s:"{3}.{0,20000}?"{3}|'{3}.{0,20000}?'{3}"""
    r"""|(?:(?<! )|(?!.[\s;)]))"""  # in `read -p "Password: " x`, the quote closes a text
    r"""(?:"(?>[^"\\]|\\.){0,20000}+"|'(?>[^']|''|'\\''){0,20000}+'))"""
)
_OVER_LINES = (
    rf"(?P<secret>{_LONG_QUOTED}|(?<=\s)\d++(?=[,}}])|(?<!\n)\[(?=[^\]\n]{{0,400}}+\n)(?>{_QUOTED}|[^\[\]]){{0,4000}}+\]"
    r"|(?>[^\s\\]{0,4000}+\\\r?\n){1,200}+\S*|<<[-~]?(?P<end>\w+)\r?\n(?s:.{0,20000}?)\n[ \t]*(?P=end))"
)

# A name and its value are separate patterns, so that an innocent value can hold a further NAME=secret.
# Compiling all would take much of a short command's time, so many are compiled only once they may match.
_NAMED_VALUES = [
    (regex(name), value)
    for name, value in (
        (rf"{_LINE_START}{_NAME}(?::[ \t]+|[ \t]+=[ \t]*|=[ \t]+|=(?=\S*+\r?$))", _REST_OF_LINE),
        (
            rf"""{_NEW_NAME}\\?["']?\]?[ \t]{{0,40}}(?:=>|:=|:-|=(?!=))"""
            r"""(?:[ \t]*(?=["'])|(?<=[ \t]=)[ \t]*)?""",
            _WORD,
        ),
        (rf"""{_NEW_NAME}\\?["'][ \t]*:[ \t]*""", rf"(?P<secret>{_QUOTED}|\[[^\]\n]*\]|[^\s,{{}}\[\]]+)"),
        (rf"""\(["']{_NAME}["'],[ \t]*""", rf"(?P<secret>{_QUOTED})"),
        (rf"{_NEW_NAME}:[ \t]+", rf"""(?P<secret>{_QUOTED}|(?:(?i:bearer|basic|token|bot) +)?[^\s"']+)"""),
        (rf"""(?<=[\s=]["']){_NAME}(?::(?!//) *|=)""", _TO_THE_QUOTE),
        (r"(?<![\w-])--?(?P<name>[A-Za-z][\w-]{2,60}+)[ \t]+(?![-<>])", _WORD),
        (rf"\b(?:ENV|ARG|SetEnv|setenv)[ \t]+{_NAME}[ \t]+", _REST_OF_LINE),
        (rf"""\bname:[ \t]+["']?{_NAME}["']?,?\s+value:[ \t]+""", _REST_OF_LINE),
        (rf"<{_NAME}>", r"(?P<secret>[^<\n]+)(?=</)"),
        (rf"""(?<!["']){_NEW_NAME}[ \t]{{0,40}}+(?::=|[:=])\s{{0,200}}+""", _OVER_LINES),
        (rf"""["']{_NAME}["']\]?\s{{0,40}}+(?:=>|[:=])\s{{0,200}}+""", _OVER_LINES),
        (rf"(?<![\w-])--{_NAME}[ \t]+", _OVER_LINES),
        (rf"""(?<=[\s=]["']){_NAME}=""", r"""(?P<secret>[^\s"'][^"']{0,20000}+)(?=["'])"""),
    )
]
_KEY_LINE = regex(rf"(?m)^(?P<indent>[ \t]*+)(?:- )?{_NAME}(?::(?!\S)|[ \t]*=)(?P<first>.*)")
_WHOLE_LINE = regex(r"[^\r\n]+")

# Each with its start, up to where it goes on to a later option.
_BY_POSITION = [
    (pattern.partition(_THEN)[0], pattern)
    for pattern in (
        r"""://[^\s/:"']{0,200}+:(?P<secret>(?!\d{2,5}/[^\s"]{0,400}?/)[^\s"]{1,400}?)"""
        r"""@(?![^\s/"']{0,400}@)""",
        r"""(?i:https?)://(?P<secret>[^\s/:@"']{12,400}+)(?::[^\s/@]{0,400})?@""",
        r"""\b(?:Bearer|bearer|Basic(?! +[A-Z][a-z]++(?![\w=+/:~-]))) +(?P<secret>[\w.~+/=:-]{8,})""",
        rf"\b(?:curl|wget|http|l?ftp|smbclient){_THEN}(?:-[a-zA-Z]{{0,6}}[uU]|--(?:proxy-)?user)[ =]?"
        r"""(?P<quote>["'])?[^\s:,%"']*[:,%](?P<secret>(?(quote)[^\n"']|[^\s"'])+)""",
        rf"\b(?:mysql|mariadb)[\w-]{{0,20}}+{_THEN}-p{_WORD}",
        rf"\b(?:sshpass|ncftp\w{{0,8}}|mongo\w{{0,8}}|(?:docker|podman) login|7z[a-z]?)"
        rf"{_THEN}-p[ \t]*{_WORD}",
        rf"\b(?:redis|valkey)-cli{_THEN}-a[ \t]+{_WORD}",
        rf"\b(?:mosquitto_[ps]ub|ipmitool|sqlcmd|zip|unzip){_THEN}-P[ \t]+{_WORD}",
        rf"\bldap\w{{1,10}}{_THEN}-w[ \t]+{_WORD}",
        rf"\b(?:openssl|send[eE]mail){_THEN}-(?:k|xp)[ \t]+{_WORD}",
        rf"--sudo-pass-command[ \t=]+{_WORD}",
        r"--sudo-pass-command[ =](?P<secret>(?:echo|printf) [^\r\n]+)",  # `ps` shows no quotes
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
_BY_SHAPE = regex(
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
_URL = regex(r"""(?i:https?)://[^\s"'<>]+""")
_OPAQUE_URL_PART = regex(
    r"(?<=[/=])(?:[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|(?=[A-Za-z]*+\d)[A-Za-z0-9]{20,}+)"
)
# As in `cat: secret.sh: Permission denied`.
_SYSTEM_ERROR = regex(
    rf"(?mi)(?<=: )(?:{'|'.join(re.escape(os.strerror(code)) for code in errno.errorcode)}"
    r"|(?:command )?not found|not a regular file)(?=[;,)]|\r?$)"
)
# nsswitch's sources, and the commands after sudoers' tags.
_NO_PASSWORD = regex(
    r"(?m)passwd(?:_compat)?:(?:[ \t]+(?:files|compat|systemd|sss|ldap|nis|nisplus|db|winbind|cache"
    r"|extrausers|altfiles|mymachines|\[[!\w= ]+\]))+[ \t]*(?:#.*)?\r?$"
    r"|NOPASSWD:[ \t]+(?:[/!\\]|(?:[A-Z_]+:?|sudoedit)(?![^\s,]))"
    r"|(?:(?<=[),=] )|(?<=[)=]))PASSWD:[ \t]+(?:/(?:usr|s?bin|opt)/|ALL(?![^\s,]))"
)
_DUMPED_VARIABLE = regex(rf"{_LINE_START}[A-Z][A-Z0-9_]*=(?P<secret>[^\r\n]{{8,}})")
_ASSIGNED = regex(rf"{_LINE_START}(?P<name>\w{{2,80}}+)=(?P<value>[^\r\n]+)")
_BARE_WORD = regex(r"""(?<=[ \t])["']?(?P<secret>[A-Za-z][A-Za-z0-9]{7,63}+)["']?(?![^\s;|&)])""")
_CALLS_ITSELF_ONE = regex(
    r"(?i)(?:(?<!by)(?<!com)pass(?:w[o0]?r?d)?|s[e3]cr[e3]t|pwd)\d*(?<!\D\d)$|(?:passw[o0]?r?d|s[e3]cr[e3]t)\d$"
)


_compiled = cache(re.compile)
_LONGEST_REMEMBERED = 2000


def suspect_spans(text: str) -> Iterable[Span]:
    return _suspects(text) if len(text) > _LONGEST_REMEMBERED else _remembered_suspects(text)


@lru_cache(maxsize=4096)
def _remembered_suspects(text: str) -> tuple[Span, ...]:
    """A fleet's agents mostly have the same texts."""
    return tuple(_suspects(text))


def _suspects(text: str) -> Iterator[Span]:
    yield from _by_name(text)
    yield from _below_secret_keys(text)
    for start, pattern in _BY_POSITION:
        if start == pattern or _compiled(start).search(text):
            matches = _compiled(pattern).finditer(text)
            yield from (match.span("secret") for match in matches if not is_reference(match["secret"]))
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
            is_plain = _SYSTEM_ERROR.match(text, name.end()) or _NO_PASSWORD.match(text, name.start("name"))
            value = not is_plain and _compiled(value_pattern).match(text, name.end())
            if value and is_secret(name["name"], value["secret"]):
                masked_to = value.end()
                yield from (line.span() for line in _WHOLE_LINE.finditer(text, *value.span("secret")))


def _below_secret_keys(text: str) -> Iterator[Span]:
    """In YAML, all that is nested under `password: |` or `secrets:`. There and in INI, an indented rest."""
    position = 0
    for key in _KEY_LINE.finditer(text):
        first = key["first"].strip().lstrip("|>+-")
        if key.start() >= position and (
            is_secret(key["name"], first) if first else is_secret_name(key["name"])
        ):
            below = r"[ \t]++(?![\w .-]{1,80}(?::\s|=[^=\r\n]))" if first else r"(?:[ \t]+|- )"
            nested = re.compile(rf"(?>\r?\n[ \t]*(?=\r?\n))*+\r?\n{key['indent']}{below}(?P<secret>[^\r\n]+)")
            position = key.end()
            while line := nested.match(text, position):
                position = line.end()
                yield line.span("secret")


_KEY = r"(?P<name>[\w.:/@\[\]-]{2,120}+)"
_ARGUMENT = rf"""(?P<secret>{_QUOTED}|[^\s"']\S{{0,999}}?(?=;?(?:\s|\Z)))"""
_START = r"^[ \t]*+(?:[#;]++[ \t]*+)?"  # a password that was commented out is still one
_END = r"[ \t]*+;?[ \t]*+(?:#[^\n]*+)?\r?$"

_ATTRIBUTE = r"""(?>\s{1,200}+[\w:.-]{1,80}+\s{0,9}+=\s{0,9}+(?:"[^"]{0,4000}+"|'[^']{0,4000}+'))"""
_NAMING = rf"""\s{{1,200}}+(?i:[\w:]{{0,20}}?(?:name|key|id))\s{{0,9}}=\s{{0,9}}["']{_KEY}["']"""
_VALUE = (
    r"""\s{1,200}+(?i:[\w:]{0,20}?(?:value|val|content|default))\s{0,9}=\s{0,9}"""
    r"""(?P<quote>["'])(?P<secret>(?:(?!(?P=quote)).){1,4000})"""
)
_TAG = rf"<[\w:.-]{{1,80}}+{_ATTRIBUTE}{{0,12}}?"
_ELEMENT_TEXT = r"\s{0,200}+(?P<secret><!\[CDATA\[(?s:.){0,4000}?\]\]>|[^<]{1,4000}?)\s{0,200}+</"
_HOLDER = rf"\s{{0,200}}+<(?i:[\w:.-]{{0,40}}?value|string|data){_ATTRIBUTE}{{0,12}}+>"

# The name says whether the value is secret.
_NAMED = (
    # XML
    rf"{_TAG}{_NAMING}{_ATTRIBUTE}{{0,12}}?{_VALUE}",
    rf"{_TAG}{_VALUE}(?P=quote){_ATTRIBUTE}{{0,12}}?{_NAMING}",
    rf"{_TAG}{_NAMING}{_ATTRIBUTE}{{0,12}}+\s{{0,9}}>(?:{_HOLDER})?{_ELEMENT_TEXT}",
    rf"<(?P<name>[\w:.-]{{2,80}}+){_ATTRIBUTE}{{0,12}}?{_VALUE}",
    rf"<(?P<name>[\w:.-]{{2,80}}+){_ATTRIBUTE}{{0,12}}+>(?:{_HOLDER})?{_ELEMENT_TEXT}",
    rf"(?i:name|key)>{_KEY}</[\w:.-]{{1,80}}+>"
    rf"(?:\s{{0,200}}+<[\w-]{{1,40}}type>[^<]{{0,99}}+<[^>]{{0,99}}+>)?"
    rf"{_HOLDER}{_ELEMENT_TEXT}",
    # nginx, Apache, HAProxy, Caddy, Docker, fish and csh
    r"(?i)(?<![\w-])(?:\w{1,9}_param|\w{0,9}_?set_header|add_header|header_up|(?:set|add)-header|define"
    r"|header[ \t]+(?:always[ \t]+)?(?:set|add|append)|requestheader[ \t]+(?:set|add|append)"
    rf"""|php_\w{{0,6}}value|(?:pre)?setenv|env|set(?:[ \t]+-\w{{1,4}})?)"""
    rf"""[ \t]+["'$]?{_KEY}["']?[ \t]+(?![=:])"""
    rf"(?:(?:bearer|basic|token)[ \t]+)?{_ARGUMENT}",
    # PHP's define(), Erlang's terms, and pairs in a list
    rf"""[(\[{{][ \t]{{0,9}}["']?{_KEY}["']?[ \t]{{0,9}},\s{{0,99}}(?:<<)?(?P<secret>{_QUOTED})"""
    r"(?:>>)?\s{0,99}(?:[)}]|,[ \t]*(?i:true|false))",
    # Kubernetes and its like, in JSON or with the value first
    rf"""["']?\b(?i:name|key)["']?[ \t]{{0,9}}[:=][ \t]{{0,9}}["']?{_KEY}["']?,?\s{{1,200}}+"""
    rf"""["']?(?i:value)["']?[ \t]{{0,9}}[:=][ \t]{{0,9}}(?P<secret>{_QUOTED}|[^\s|>][^\r\n]*+)""",
    rf"""(?i:"(?:name|key)"):"{_KEY}",(?i:"value"):(?P<secret>{_QUOTED})""",
    rf"""(?:-[ \t]{{1,9}}|\{{\s{{0,99}})["']?value["']?:[ \t]{{0,9}}"""
    rf"""(?P<secret>{_QUOTED}|[^\s,][^\r\n,]{{0,999}}+),?"""
    rf"""\s{{0,200}}+["']?name["']?:[ \t]{{0,9}}["']?{_KEY}""",
    rf"""\bname:[ \t]{{1,9}}["']?{_KEY}["']?\s{{1,200}}+value:[ \t]{{1,9}}[|>][+-]?\r?\n"""
    r"(?P<indent>[ \t]++)(?P<secret>[^\n]*+(?>\n(?P=indent)[^\n]*+)*+)",
)
# `NAME value`. Words are common there, so the name must end in what it holds.
_DIRECTIVES = (
    rf"{_START}(?:option[ \t]+)?(?P<name>[\w.-]{{2,80}}+)[ \t]+(?![=:{{]){_ARGUMENT}{_END}",
    rf"{_START}(?P<name>\w{{1,40}}+(?>[.-]\w{{1,40}}+){{1,12}}+)[:=](?P<secret>[^\s/:=][^\r\n]*+)",
    r"""(?<![\w.$-])(?P<name>[\w-]{2,80}+)[ \t]+(?P<secret>"[^"\s]{1,400}+")(?=[ \t]*;)""",
)
_HOLDS_ONE = regex(
    r"(?:passw(?:or)?d|pass_?phrase|secret|token|psk|credentials?|community"
    r"|(?:^|_|root|bind|admin)pw|(?:^|_)pwd|(?<!by)(?<!com)"
    r"(?<!proxy_)(?<!cgi_)(?<!wsgi_)(?<!grpc_)(?<!cached_)pass"
    r"|(?:api|access|auth|secret|private|licen[cs]e|preshared|shared|encryption|wep)_?key)\d?$"
)

_BY_COLUMN = (
    # HAProxy
    rf"\bstats[ \t]+auth[ \t]+[^\s:]{{1,200}}+:{_ARGUMENT}",
    rf"\buser[ \t]+\S{{1,200}}+[^\n]{{0,200}}?[ \t](?:insecure-password[ \t]+"
    rf"""|(?:pass|password|secret)[ \t]+(?=["']))(?!is\b){_ARGUMENT}""",
    rf"{_START}user[ \t]+\S{{1,200}}+[ \t]+(?:groups[ \t]+\S{{1,200}}+[ \t]+)?password[ \t]+{_ARGUMENT}",
    # .netrc, fetchmail and redis
    rf"{_START}(?:machine|default|poll)[ \t][^\n]{{0,400}}?\bpass(?:word)?[ \t]+{_ARGUMENT}",
    rf"{_START}(?:requirepass|masterauth|sentinel[ \t]+(?:auth-pass[ \t]+\S+|sentinel-pass))"
    rf"[ \t]+{_ARGUMENT}",
    # PgBouncer's userlist.txt
    rf"""{_START}"[^"\n]{{1,200}}+"[ \t]+"(?P<secret>(?:[^"\n]|""){{1,999}}+)"(?:[ \t]+"[^"\n]*+")?{_END}""",
    # postfix
    r"^(?:\[[\w.:-]{1,200}+\]|[\w@-]{1,99}+\.[\w.@-]{1,200}+)(?::\w{1,20}+)?[ \t]+"
    r"(?!smtp:|relay:|lmtp:|error:|https?:|[\d.]+:|[\w.-]+:\d+\r?$)[^\s:]{1,200}+:(?P<secret>[^\s/\[]\S*+)\r?$",
    r"_password_maps[ \t]*=[ \t]*static:[^\s:]{1,200}+:(?P<secret>[^\s,]+)",
    # snmpd
    rf"{_START}(?:r[ow]community6?|trapcommunity|com2sec6?(?:[ \t]+\S+){{2}}|authcommunity[ \t]+\S+"
    rf"|(?:trap2?|inform)sink[ \t]+\S+|snmp-server[ \t]+community)[ \t]+{_ARGUMENT}",
    rf"{_START}createUser[ \t][^\n]{{0,200}}?\b(?:MD5|SHA[\d-]{{0,4}})[ \t]+(?P<secret>[^\r\n]+)",
    # ppp's chap-secrets, IPsec, OpenWrt, Asterisk and Caddy
    rf"""{_START}(?:[\w@.\\-]{{1,99}}+|"[^"\n]{{1,99}}+")"""
    rf"""[ \t]+(?:\*|pptpd|l2tpd)[ \t]+(?![*\d/,-]+\s){_ARGUMENT}"""
    rf"(?:[ \t]+(?:\*|[\d./]{{7,18}}))?{_END}",
    rf":[ \t]+(?:PSK|EAP|XAUTH|NTLM)[ \t]+{_ARGUMENT}",
    rf"{_START}option[ \t]+key[ \t]+{_ARGUMENT}",
    rf"{_START}register[ \t]*=>[ \t]*[^\s:]{{1,99}}+:(?P<secret>[^\s@]+)@",
    # SQL, and the addresses of databases that are no URL
    r"(?i)\bIDENTIFIED\s{1,99}(?:(?:WITH|VIA)\s{1,99}\S{1,99}\s{1,99})?(?:BY|AS|USING)\s{1,99}"
    rf"(?:PASSWORD\b\s{{0,9}}\(?)?{_ARGUMENT}",
    r"(?i)\bPASSWORD(?:\s{0,9}\(|\s{1,9}FOR\s[^=\n]{1,200}=\s{0,9}|\s{1,9}E?)(?P<secret>'[^'\n]*')",
    r"\bjdbc:oracle:\w{1,9}:\w{1,99}/(?P<secret>[^\s@]{1,400})@",
    r"(?<![\w.-])[\w.-]{1,99}+:(?P<secret>\S{1,200}?)@(?:tcp|unix)\(",
    # A password's hash can be guessed at.
    r"(?P<secret>\$(?:[156y7]|2[abxy]?|apr1|gy|argon2\w{1,2}|pbkdf2[\w-]{0,9})\$[\w./$=,+-]{16,}"
    r"|\{(?:S?SHA\d{0,3}|S?MD5|CRYPT|PLAIN)\}[^\s:\"'<]{4,}|SCRAM-SHA-256\$[\w:$+/=]{16,})",
    r"-----BEGIN OpenVPN Static key V1-----(?P<secret>[\s\da-f]+)",
)
_ACL_RULES = rf"(?:{_START}user|\b(?i:ACL SETUSER))[ \t]+\S+[ \t][^\n]*+"  # redis
_ACL_PASSWORD = regex(r"(?<=[ \t]>)\S+")
_LINE = regex(r"\S(?:[^\r\n]*\S)?")


def directive_spans(text: str) -> Iterator[Span]:
    """Where the configs of servers write them: in XML, after a directive, in a column. None spans lines."""
    for start, end in _directives(text):
        yield from (line.span() for line in _LINE.finditer(text, start, end))


def _directives(text: str) -> Iterator[Span]:
    for match in _matches(text, *(each for each in _NAMED if "<" in text or not each.startswith("<"))):
        name = re.split(r"[:/\[]", match["name"].rstrip("]"))[-1]
        if is_secret_name(name) and is_secret(name, match["secret"]) and not _is_variable(match["secret"]):
            yield match.span("secret")
    for match in _matches(text, *_DIRECTIVES):
        value = match["secret"]
        is_plain = _is_variable(value) or is_path(value) or value.lower() in ("on", "off")
        if _HOLDS_ONE.search(snake_case(match["name"])) and not is_plain:
            yield match.span("secret")
    for match in _matches(text, *_BY_COLUMN):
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
