"""Literals that are no fault where they stand, in a file that lint has only found."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from fleetdeploy.lint.comments import has_known_comments
from fleetdeploy.lint.evidence import Evidence
from fleetdeploy.lint.hits import Hit, Text
from fleetdeploy.lint.places import is_instructions
from fleetdeploy.lint.repositories import (
    accounts_made,
    accounts_of_ansible,
    is_a_play,
    is_ansibles,
    path_in_repository,
)
from fleetdeploy.lint.rules import parts_that_excuse
from fleetdeploy.model.finding import Finding

_KINDS = ("path", "user", "host")
_LONG_SECRET = 26
_HOSTS_IN_A_MAP = 4

_KEYBOARD_RUN = re.compile(
    r"(?i)\A(\w)\1{7}-|abcdabcd|abcdefghij|0123456789(?:abcdef|012)|qwertyui|\Aa1b2c3d4|(?-i:\A(?:[a-z\d]+_){2,}(?:password|secret)\Z)"
)
_SAYS_PASSWORD = re.compile(r"(?i)[a-z_-]*(?:my|some|user|long|strong|secure)[_-]?password[_-]?123\d{0,3}")
_MADE_UP = re.compile(
    r"(?i:password|secret|token|test|mock|demo|abc123|123456)|(?![a-f]{6})[a-z]{6}|\A(?:\D+\d*\W?|.{,9})\Z"
)
_STAND_IN = re.compile(
    r"(?i)(?:\A|[/\\])(?:(?:home|Users|media|Volumes)[/\\]+"
    r"(?:(?:your|insert|replace|change_?me)[\w-]*|[\w-]+[_-]here|__\w+__|you|me|(?:my|some)?_?user_?name|name|myuser|x{3,}"
    r"|foo|example|someone|test(?:user)?|用户名)"
    r"|path/to)(?![\w-])|\A(?:your|my-?(?:host|server)|example\.|test\.)|[./]example\.(?:com|org)\b|\.example\."
)
_INTRODUCES_AN_EXAMPLE = re.compile(
    r"(?i)(?:\be\.g\.|\be[gx][:.]|\bexamples?[:)]|\bfor example|\bsuch as|\busage:|# Returns|placeholder="
    r"|\becho \" *\$0 |例如|示例|比如)[^\n]{0,100}\Z"
)
_COMMENTED = re.compile(
    r'(?:\A|\n)[ \t]*(?:#(?!!)|//|;|--\s|--\w+\.\w[\w.]* ?= |"\s|!\s|/?\*\s)[^\n]*\Z|\s(?:--|//)\s[^\n]*\Z'
)
_VIM_COMMENT = re.compile(r'(?:\A|\n)[ \t]*"[^"\n]*\Z|' + _COMMENTED.pattern)
_INI_COMMENT = re.compile(r"\n[ \t]*;\s[^\n]*\Z|\n;[^\n]*\Z")
_REMARK = re.compile(r"""\n(?:[^\n"'#]*\s)?# [^\n]*\Z""")
# What a program notes for itself among its settings.
_REMEMBERED = re.compile(
    r"""(?i)\n[ \t"]*(?:[\w.\\-]*[._\\-])?(?:last|recent|mru|installPath)[\w\\ -]*"? ?[:=][^\n]*\Z"""
)
# root's home is the same on every machine, for what can only run as root.
_RUNS_AS_ROOT = re.compile(
    r"(?m)\$\{?EUID\b|\(id -u\)\"? +(?:-ne|!=|-eq)|\A#cloud-config"
    r"|^[ \t]*(?:apt(?:-get)?|dnf|yum|pct|qm|useradd|arch-chroot) "
)
_RUNS_IN_A_CONTAINER = re.compile(r"(?i)entrypoint[^/]*$|devcontainer|(?:docker|container)file[^/]*$")
_SERVICE = re.compile(
    r"\w*ftp|nobody|git|jenkins|runner|samba|vagrant|coder|steam|gradle|ansible|rstudio|debian-\w+"
    r"|[\w-]+[_-](?:svc|service|daemon|exporter|runner|data)"
)
_BARE_USER_KEY = re.compile(
    r"""(?<![\w.-])(?:user(?:_?[nN]ame)?|USER_?NAME|USER(?=['\x22]:))["']?\]?\s*[:=]\s*["']?\Z"""
)
_SIGN_OF_AN_APP = re.compile(r"(?i)email|postgres|mysql|database|mqtt|smtp|oauth")
_SIGN_OF_A_LOGIN = re.compile(
    r"(?i)ssh|sftp|scp|rsync|sudo|cron|home\b|/Users/|\bhost|remote|peer|\bhub|command|shell|authorized_key"
)
_NETWORK_SERVICE = re.compile(
    r"(?i)home-?assistant|esphome|frigate|zigbee|prometheus|telegraf|grafana|gatus|dashboard|homepage"
    r"|homer|dashy|glance|dns|dhcp|pi-?hole|adguard|unbound|traefik|nginx|caddy|haproxy|cloudflared"
    r"|keepalived|wireguard|netplan|interfaces|firewall|nftables|talos|proxmox|lxc|exports|\.tf$|(?:^|/)hosts(?:\.j2)?$"
)
_ADDRESS_BOOK = re.compile(
    r"(?m)^[ \t-]*(?:(?:scrape_configs|targets|loadBalancer|ethernets|local-data|href|apiVersion):"
    r"|reverse_proxy |proxy_pass |address=/|dhcp-range|\[Peer\])|\bIN\s+(?:A|SOA)\s"
)
_RUNS = re.compile(r"(?m)\A#!|^services:|^[ \t]*Host(?:Name)?\s")
_CODE = re.compile(r"\.(?:(?:ba|z)?sh|py|[cm]?[jt]sx?|rb|pl|go|ps1|bat|cmd|service|env)(?:\.j2)?$|cron|rc$")
_DECLARED_IN_NIX = re.compile(r'(?i)\b(?:user(?:name)?|home(?:Directory)?|device) = "\Z')
_SPEAKER = re.compile(r"""\bUser(?:: ["']?| )\Z""")
_TITLE = re.compile(r"(?:\A|\n) *- name: [^\n{]* \Z")
_ROUTE = re.compile(r"""(?i)(?:endpoint|route)["']? ?[:=] ?f?["']?\Z""")
_PUBLIC = re.compile(
    r"(?i)\b\w*(?:public|page)_?token\W+\Z|\.(?:png|jpe?g|gif|webp|svg|avif)\?[^\s\"']*token=\Z"
)
_MOUNT_OPTIONS = re.compile(r":r[ow]\b")
_COIN = re.compile(r"[1-9A-HJ-NP-Za-km-z]{43,44}|0x[\da-fA-F]{40}")
_ABOUT_COINS = re.compile(r"(?i)\b(?:solana|ethereum|wallet|erc-?20)")

_ANSIBLE_NAMES = {
    "agent.home": "ansible_facts.env.HOME",
    "agent.user": "ansible_user",
    "agent.host": "ansible_host",
    "ssh_key": "ansible_ssh_private_key_file",
}


def without_excused(hits: Sequence[Hit]) -> list[Hit]:
    files = {text: _File(text) for text in {hit.text for hit in hits} if text.is_found}
    for hit in hits:
        if hit.text in files and hit.kind == "host":
            files[hit.text].hosts.add(hit.literal)
    kept = [hit for hit in hits if hit.text not in files or not files[hit.text].excuses(hit)]
    parts = defaultdict(list)
    doubted = dict.fromkeys(hit.text for hit in kept if hit.text in files and hit.kind in _KINDS)
    for part in parts_that_excuse(list(doubted)):
        for kind in part.kind.split():
            parts[part.text, kind].append(part)
    kept = [hit for hit in kept if not any(map(hit.overlaps, parts[hit.text, hit.kind]))]
    evidence = {text: Evidence(text) for text in files}
    literals = (hit for hit in kept if hit.text in files and hit.kind in (*_KINDS, "secret"))
    unproven = {hit for hit in literals if not evidence[hit.text].convicts(hit)}
    return [replace(hit, severity="warning") if hit in unproven else hit for hit in kept]


class _File:
    def __init__(self, text: Text) -> None:
        self._text, self._path = text, path_in_repository(text.source.path)
        self._is_instructions = is_instructions(self._path)
        self.hosts: set[str] = set()

    def excuses(self, hit: Hit) -> bool:
        place, before = self._text.place, hit.before
        if hit.kind == "secret":
            return hit.rule == "literal-token" and (
                self._is_made_up(hit.literal) or self._is_a_coin(hit) or bool(_PUBLIC.search(before))
            )
        if hit.kind not in _KINDS:
            # Prose may show what a suppression looks like.
            return place is not None and hit.rule.endswith("-suppression")
        if _STAND_IN.search(hit.literal) or _INTRODUCES_AN_EXAMPLE.search(before):
            return True
        if not self._is_instructions and (self._comment.search(before) or _REMARK.search(before)):
            return True
        if _TITLE.search(before) and is_a_play(self._text.source):
            return True
        if _REMEMBERED.search(before) and not self._is_code:
            return True
        if hit.kind == "host":
            return not self._is_instructions and self._maps_the_network
        is_declared = self._path.endswith(".nix") and _DECLARED_IN_NIX.search(before)
        if is_declared or _RUNS_IN_A_CONTAINER.search(self._path):
            return True
        if hit.kind == "user":
            return self._excuses_user(hit, before)
        return bool(_ROUTE.search(before)) or self._excuses_path(hit)

    def _is_made_up(self, secret: str) -> bool:
        place = self._text.place
        is_doubted = place and place.has_samples and len(secret) < _LONG_SECRET and not secret.isupper()
        is_a_stand_in = _KEYBOARD_RUN.search(secret) or _SAYS_PASSWORD.fullmatch(secret)
        return bool(is_a_stand_in or (is_doubted and _MADE_UP.search(secret)))

    def _is_a_coin(self, hit: Hit) -> bool:
        """A blockchain's token has a public address."""
        key = self._text.text[max(hit.start - 30, 0) : hit.start].rpartition("\n")[2].lower()
        is_a_token = "token" in key and not re.search("api|auth|access|secret|bot", key)
        is_about_coins = hit.literal.startswith("0x") or _ABOUT_COINS.search(self._text.text)
        return bool(is_a_token and _COIN.fullmatch(hit.literal) and is_about_coins)

    def _excuses_user(self, hit: Hit, before: str) -> bool:
        if self._is_instructions and _SPEAKER.search(before) and "Host" not in before:
            return True
        nearby = before + hit.after
        is_an_apps = _BARE_USER_KEY.search(before) and (
            _SIGN_OF_AN_APP.search(nearby) or not _SIGN_OF_A_LOGIN.search(nearby)
        )
        names = {hit.literal, hit.literal.rpartition("-")[2]}  # a NAS's packages run as `sc-NAME`
        return bool(is_an_apps) or not names.isdisjoint(self._service_accounts)

    def _excuses_path(self, hit: Hit) -> bool:
        top, name = [*hit.literal.split("/"), "", ""][1:3]
        if _MOUNT_OPTIONS.match(hit.after):
            return True
        if top == "root":
            return self._runs_as_root
        if (top, name) == ("var", "lib"):  # a service's home
            return True
        return top == "home" and (bool(_SERVICE.fullmatch(name)) or name in self._service_accounts)

    @cached_property
    def _comment(self) -> re.Pattern[str]:
        """What leads up to a literal on a line that looks like a comment, where lint can't be sure."""
        if self._path.endswith(("vimrc", ".vim")):
            return _VIM_COMMENT
        return _INI_COMMENT if has_known_comments(self._path, self._text.text) else _COMMENTED

    @cached_property
    def _runs_as_root(self) -> bool:
        if self._is_instructions:
            return False
        return is_ansibles(self._text.source) or bool(_RUNS_AS_ROOT.search(self._text.text))

    @cached_property
    def _is_code(self) -> bool:
        return bool(_CODE.search(self._path) or _RUNS.search(self._text.text))

    @cached_property
    def _maps_the_network(self) -> bool:
        """DNS records, a proxy's routes and a monitor's targets are there to list addresses."""
        if self._is_code:
            return False
        is_known = _NETWORK_SERVICE.search(self._path) or _ADDRESS_BOOK.search(self._text.text)
        return bool(is_known) or len(self.hosts) >= _HOSTS_IN_A_MAP

    @cached_property
    def _service_accounts(self) -> set[str]:
        code = self._text.text if self._text.text.startswith("#cloud-config") else self._text.code
        installed = re.findall(r"/(?:opt|var/(?:lib|log|cache))/([\w-]+)", code)
        return {*accounts_made(code), *installed, *accounts_of_ansible(self._text.source)}


def with_ansibles_names(findings: Sequence[Finding], texts: Sequence[Text]) -> list[Finding]:
    """Done last, because a baseline may know a finding by its message."""
    paths = {finding.path for finding in findings}
    found = (text.source for text in texts if text.is_found and text.source.path in paths)
    in_ansible = {source.path for source in found if is_ansibles(source)}

    def renamed(message: str) -> str:
        for ours, theirs in _ANSIBLE_NAMES.items():
            message = message.replace(f"`{{{{ {ours} }}}}`", f"`{{{{ {theirs} }}}}`")
        return message.replace("a variable from the inventory", "a variable in host_vars or group_vars")

    return [
        replace(each, message=renamed(each.message)) if each.path in in_ansible else each for each in findings
    ]
