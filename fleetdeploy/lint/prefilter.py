"""What a text must hold for a bundled rule to match. semgrep takes a millisecond or two for each file."""

import re

_A_HOME = (r"/home", r"/users", r"/root")
# Each starts with a fixed text, which `re` finds fast. They are searched for in lower case.
NEEDS = {
    "home-path": (*_A_HOME, r"home[\"']", r"users[\"']", r"/\.ssh", r"~[a-z][\w.-]+/"),
    "windows-home-path": (r"users[\\/\"']", r"documents and settings", r"wsl[$.]"),
    "ssh-identity-path": (r"\.ssh[\\/]", r"id_(?:rsa|dsa|ecdsa|ed25519)"),
    "toolchain-path": (*_A_HOME, r"/\.[a-z]{3}"),
    "pinned-toolchain": (r"/\.[a-z]{3}",),
    "machine-path": (r"user/\d", r"gui/\d", r"/(?:media|volumes|var/folders|mail|dev/disk)/"),
    "lan-host": (
        r"\.(?:\d+\.\d+\.\d|local|lan|home|internal|ts\.net)",
        r":(?:(?<=fd\w\w:)|\w\w:\w\w:\w\w:)",
    ),
    "user-name": (
        r"user(?:s|_?name|id|mod)?[^\w/+]",
        r"run_?as",
        r"log(?:name|in:|inctl)",
        r"group=",
        r"own(?:er[=:]|(?<=chown))",
        r"all ?=\W*(?:\(|nopasswd)",
        r"su(?:do\W| )",
        r"setuidgid",
        r"getpwnam",
        r"/ru ",
        r"-(?:[uo] |l[\s\"',\\\[<]|-(?:chuid|uid|run-as))",
        r"@(?:(?<=\S@)|reboot|hourly|daily|midnight|weekly|monthly|yearly|annually)",
        r"mailto=",
        r" (?:0?[0-7]{3} [a-z]|(?<=[\d*/,-] )[ \t]*[\d*][\d*/,-]*[ \t]+[\d*])",
        r"\t(?<=[\d*/,-]\t)[ \t]*[\d*][\d*/,-]*[ \t]+[\d*]",
    ),
    "literal-token": (
        r"_(?:pass|(?<=gh[pousr]_)|(?<=_pat_)|(?<=k_live_)"
        r"|(?<=whsec_)|(?<=hf_)|(?<=npm_)|(?<=gsk_)|(?<=_v1_)|(?<=shpat_))",
        r"-(?:(?<=glpat-)|(?<=gl[rd]t-)|(?<=xox[abeprs]-)|(?<=xapp-)|(?<=sk-)|(?<=xai-)|(?<=pplx-)|(?<=pypi-)|(?<=tskey-))"
        r"\S{19}",
        r"\.(?:eyj|(?<=hvs\.)|(?<=sg\.))",
        r"a(?:kia|sia|iza)[\w-]{16}",
        r":(?:aa|//[^\s:/]*:[^\s@/]{8})",
        r"hooks(?:\.slack|/\d)",
        r"token",
        r"secret",
        r"key(?:(?<=[_-]key)|(?<=(?:api|ess|uth|nse|ter|ion|ing)key))",
        r"bearer ",
        r"basic ",
        r"pass(?:word|wd|phrase|(?<=sshpass))",
    ),
    "private-key": (r"private[ _-]?(?:key|lines)", r"ls0tls1crudjtib", r"age-secret-key"),
}
_SECRETS = ("literal-token", "private-key")


def _compiled(*rules: str) -> list[re.Pattern[str]]:
    return list(map(re.compile, dict.fromkeys(need for rule in rules for need in NEEDS[rule])))


_OF_ALL, _OF_SECRETS = _compiled(*NEEDS), _compiled(*_SECRETS)


def may_match(text: str, only_secrets: bool = False) -> bool:
    folded = text.casefold()
    return any(need.search(folded) for need in (_OF_SECRETS if only_secrets else _OF_ALL))
