"""The cases that make an error in a file that no phase ships. Any other literal there is a warning."""

import re
from functools import cached_property

from fleetdeploy.lint.credentials import is_real
from fleetdeploy.lint.hits import Hit, Text
from fleetdeploy.lint.mentions import Mentions
from fleetdeploy.lint.owners import (
    account_in,
    is_an_images,
    is_borrowed,
    is_installed,
    is_outnumbered,
    is_the_owners,
)
from fleetdeploy.lint.places import is_instructions
from fleetdeploy.lint.repositories import (
    goes_into_an_image,
    is_a_desktops,
    is_a_play,
    is_a_product,
    is_an_application,
    is_for_one_site,
    is_in_a_workspace,
    logins_of_ansible,
    path_in_repository,
    sets_up_servers,
)

# Files.
_SCRIPT = re.compile(
    r"\.(?:(?:ba|z|k|fi)?sh|py|[cm]?[jt]sx?|rb|go|rs|java|php|ps1|bat|cmd|service|plist|desktop)$"
    r"|/cron\.\w+/|[/.]cron(?:tab)?$|(?:[/._]|ba|[zkc])shrc|(?:shenv|profile|aliases|(?:make|just|docker)file)$"
)
_MODULE = re.compile(r"/(?!scripts/|bin/).+/.*\.(?:py|[cm]?[jt]sx?|rb|go|rs|java|php)$")
_SHELL = re.compile(r"(?m)\A#!|^(?:export|alias) [\w-]+=")
_ONLY_PEOPLE_WRITE = re.compile(
    r"\.(?:env|rules|tf|hcl|nix|lua|vim|el|hs|kdl|rasi|css)$|/\.env\.[^/]*$|/templates/|(?:git/?config|vimrc|ssh[/_]config)$"
)
_SETTINGS = re.compile(
    r"\.(?:ya?ml|toml|ini|cfg|co?nf|properties|ovpn)$|(?:rc\d*|config|init|env)$"
    r"|(?:secrets?|credentials|passwords?)(?:\.txt)?$"
    r"|(?:conf|settings|cron|job|agent|mcp|launch|claw|models|auth|secret|credential|token)[^/]{0,20}\.jsonc?$"
)
_COMPOSE = re.compile(r"(?m)^services:")
_OF_A_LOGIN = re.compile(r"shrc|shenv|profile|aliases|exports|\.fish$|\.service$|cron")
_A_JOB = re.compile(r"\.service$|cron")
_STARTS_A_CONTAINER = re.compile(r"\b(?:docker|podman) (?:run|create)\b")
_HAS_A_COMMENT = re.compile(r"(?m)^[ \t]*(?:#|;|//)")
_SAYS_IT_IS_SAVED = re.compile(r"(?i)(?:.*\n){0,2}\W+(?:this file (?:is|was) )?(?:generated|written) by ")
_SET_ASIDE = re.compile(
    r"(?:20\d\d-?[01]\d-?[0-3]\d|[/._-](?:archived?|old|legacy|trash|bck|bak)(?![a-z]))[^/]*/"
    r"|/old[._-][^/]*$|[._-](?:old|template)\.\w+$|20\d\d-?[01]\d-?[0-3]\d[^/]*\.json$|/\.fehbg$"
    r"|[ (_-]copy(?: \d+)?\)?\.\w+$|(?<!/roles)/backups?/.*\.(?:lua|vim|css|rasi)$"
    r"|(?<!/roles)/cache/.*/|/(?:sample|dummy|example)[^/]*$|/mpv/scripts/"
    r"|/_?attic/|\A/docs?/.*\.(?:ya?ml|toml|ini|co?nf)$|/colors(?:-\w+)?\.(?:sh|css|vim|hs)$"
    r"|/\.(?:antigen|zgen|zinit|next|nuxt|vscode[\w-]*/extensions)/"
)

_OF_TESTS = re.compile(r"/(?:\.github/(?:scripts|actions)|\.?ci|tests?|test-results|e2e)/")

# Homes.
_STOCK_ACCOUNT = re.compile(
    r"(?i)(?:.*[_-])?(?:user\d*|admin(?:istrator)?|ansible|deploy(?:er)?|app|agent|sandbox|build(?:er)?"
    r"|backups?|docker|home)|svc.*|root|shared?|data|media|ubuntu|debian|centos|fedora|arch|core|opc|kali"
    r"|(?:orange|banana|nano|diet)?pi|rock|radxa|odroid|nvidia|jetson|vagrant|azureuser|jovyan|vscode|node|deck"
)
_IN_ANY_MANUAL = re.compile(r"alice|bob|j(?:ohn|ane)?[._]?doe|john|jane|user\d*")
_NO_HOME = re.compile(r"/home/[\w-]+\.(?:sh|py|txt|log|json|ya?ml)\Z")
_ON_A_DESKTOP = re.compile(
    r"(?i)\bUsers[/\\]|/(?:Desktop|Documents|Pictures|Projects|Dropbox|dev|git|repos|\.?dotfiles|\.oh-my-zsh)\b"
)
_AGENTS_FOLDER = re.compile(r"[/\\](?:\.(?:openclaw|hermes|clawdbot|claude)|clawd)\b")
_OF_ONE_LOGIN = re.compile(r"(?:/var)?/run/(?:user|media)/|gui/")

# What leads up to a literal.
_MOUNTED = re.compile(
    r"""(?:\n[ \t]*- +|\b(?:source|device|file|env_file|context): +)["']?(?:\$\{\w+:-)?\Z"""
)
_VOLUME_OPTION = re.compile(r"""(?:\s-v|--volume)[ =]["']?\Z""")
_RUN_OR_LOADED = re.compile(
    r"(?i)(?<![a-z/])(?:exec|run\b|command|cmd|args|cwd|script|bind|click|source|include|import|(?:pre)?load"
    r"|workspace|prompt|message)[^\n]*\Z"
)
_ENTERED = re.compile(r"""\b(?:cd|pushd|source) +["']?\Z""")
_PROGRAM_OR_KEY = re.compile(r"/bin/|/\.ssh/|\.(?:sh|py)$")
_ON_ANOTHER_MACHINE = re.compile(
    r"""(?:@[\w.${}-]+|\$\{?\w*(?:HOST|SERVER|REMOTE)\}?|\b(?:scp|rsync|sshfs) [^\n]*[\w}])["']?:["']?\Z"""
    r"""|\bssh [^;|&\n]*\s(?:["'][^"']*|<<(?:(?!\nEOF)[\s\S])*)\Z"""
)
_IF_THERE_IS_NO_HOME = re.compile(
    r"""(?:\bHOME|USERPROFILE|home_?dir\()(?:["'], *r?["']|:-"""
    r"""|["']?[)\]]? *(?:\|\||\?\?|\?:|or|\.unwrap_or\w*\([^"\n]*) *r?["'])\Z"""
)
_IN_A_GUEST = re.compile(
    r"\b(?:(?:docker|podman|kubectl) cp|(?:compose|dc|kubectl|lxc|incus|pct) exec) [^\n]*\Z"
)
_BOUND = re.compile(r"--(?:listen|bind)[\w-]*[ =]\Z")
_ADVERTISED = re.compile(r"(?i)(?:listen|bind|advertise|published)\w*[^\w\n]+(?:https?://)?\Z")
_PUBLISHED_PORT = re.compile(r"\}?:\d+:\d+")
_NOT_ON_THE_LAN = re.compile(r"172\.(?:1[7-9]|2\d)\.|192\.168\.99\.")  # Docker's and docker-machine's
_SWITCHED_TO = re.compile(r"\b(?:sudo -u|su -|runuser -u) +([\w.-]+)")
_RUNS_AS = re.compile(
    r"(?:\b(?:User|Group)=|<string>|\b(?:sudo|su|chown|usermod) [^\n@]*|USER\w*(?:=|:-)\W?)\Z"
)


class Evidence:
    def __init__(self, text: Text) -> None:
        self._text, self._source = text, text.source
        self._path = path = path_in_repository(text.source.path).lower().removesuffix(".j2")
        self._is_instructions = is_instructions(text.source.path)
        self._is_run = self._is_instructions or bool(_SCRIPT.search(path) or _SHELL.search(text.text))
        self._is_compose = not self._is_run and bool(_COMPOSE.search(text.text))
        is_settings = self._is_compose or _ONLY_PEOPLE_WRITE.search(path) or _SETTINGS.search(path)
        self._is_in_use = bool(self._is_run or is_settings) and not _SET_ASIDE.search(path)
        self._is_a_skill = path.endswith("/skill.md")
        is_a_script = self._is_run and not self._is_instructions
        self._mentions = Mentions(text, is_a_script=is_a_script, is_a_skill=self._is_a_skill)

    def convicts(self, hit: Hit) -> bool:
        if hit.kind == "secret":
            return is_real(hit, self._is_in_use)
        if not self._is_in_use or self._mentions.holds(hit) or _IF_THERE_IS_NO_HOME.search(hit.before):
            return False
        account = hit.literal.lower() if hit.kind == "user" else account_in(hit.literal)
        if account == "root" and "/home/*" in hit.before.rpartition("\n")[2] + hit.after.partition("\n")[0]:
            return False  # every account's, one after another
        if _NO_HOME.match(hit.literal) or (hit.literal == "/root" and self._path.endswith(".service")):
            return False
        if account and (self._is_a_services(hit, account) or self._is_a_strangers(hit, account)):
            return False
        # Nothing says that its machines share servers and accounts, as those of one site do.
        if not is_for_one_site(self._source) and (hit.kind == "path" or not self._is_instructions):
            return True
        return self._differs_within_a_site(hit, account)

    def _differs_within_a_site(self, hit: Hit, account: str) -> bool:
        if _IN_A_GUEST.search(hit.before) or _OF_TESTS.search(self._path):
            return False
        if hit.kind == "host":
            return self._is_the_machines_own_address(hit)
        if hit.kind == "user":
            return self._is_a_person_to_run_as(hit)
        # Each machine has a `.env` of its own.
        if (
            _ON_ANOTHER_MACHINE.search(hit.before)
            or self._path.endswith("/.env")
            or self._is_a_products_module
        ):
            return False
        is_a_program = _PROGRAM_OR_KEY.search(hit.literal)
        if self._is_instructions and not is_a_program and self._mentions.is_only_described(hit):
            return False
        if _OF_ONE_LOGIN.match(hit.literal):
            return self._is_on_the_host(hit) if self._is_compose else self._is_run or self._is_typed
        if hit.rule == "machine-path":
            return False
        if not account and "/.ssh/" in hit.literal:  # so it is a home, like `/config` in an add-on
            return self._is_run and not self._is_about_a_container
        if not account or _STOCK_ACCOUNT.fullmatch(account):
            return self._is_the_agents_home(hit)
        if self._is_compose:
            return self._is_on_the_host(hit)
        if not self._shows_a_person(hit, account) and self._may_be_nobodys(hit, account):
            return False
        return self._is_run or self._is_typed or bool(is_a_program or _RUN_OR_LOADED.search(hit.before))

    def _is_a_services(self, hit: Hit, account: str) -> bool:
        """The repository brings the account along, so it is the same on every machine."""
        source = self._source
        if self._is_on_the_host(hit) or account in logins_of_ansible(source):
            return False
        if account in self._switched_to and is_outnumbered(source, account):
            return True
        # Dotfiles make their owner's account, on a new machine or in an image to try them in.
        if is_a_desktops(source) and not is_in_a_workspace(source) and not goes_into_an_image(source):
            return False
        return is_an_images(source, account) or is_installed(source, account)

    def _is_a_strangers(self, hit: Hit, account: str) -> bool:
        """A published skill has its author's home, and instructions tell of other machines."""
        source = self._source
        if self._is_instructions and is_in_a_workspace(source) and is_outnumbered(source, account):
            return True
        is_in_a_skill = self._is_a_skill or "/skills/" in self._path
        is_doubted = is_borrowed(source) or (is_in_a_skill and _IN_ANY_MANUAL.fullmatch(account))
        return bool(is_doubted) and not is_the_owners(source, account)

    def _is_on_the_host(self, hit: Hit) -> bool:
        return bool((_MOUNTED if self._is_compose else _VOLUME_OPTION).search(hit.before))

    def _is_the_machines_own_address(self, hit: Hit) -> bool:
        is_advertised = self._is_compose and _ADVERTISED.search(hit.before)
        is_own = is_advertised or _BOUND.search(hit.before) or _PUBLISHED_PORT.match(hit.after)
        return bool(is_own) and not self._is_instructions and not _NOT_ON_THE_LAN.match(hit.literal)

    def _is_a_person_to_run_as(self, hit: Hit) -> bool:
        name, text = hit.literal, self._text.text
        has_a_home = f"/home/{name}/" in text or f"/Users/{name}/" in text
        is_known = (has_a_home and self._is_run) or name.lower() in logins_of_ansible(self._source)
        is_a_person = is_known and not (_STOCK_ACCOUNT.fullmatch(name) or self._is_about_a_container)
        is_here = not hit.after.startswith("@") and not _ON_ANOTHER_MACHINE.search(hit.before)
        return is_a_person and is_here and not self._is_instructions and bool(_RUNS_AS.search(hit.before))

    def _is_the_agents_home(self, hit: Hit) -> bool:
        """`/root` or `/home/ubuntu` is the same on a site's servers, but agents live under any account."""
        if is_an_application(self._source) or goes_into_an_image(self._source):
            return False
        if self._is_a_skill and not self._mentions.is_in_code(hit):
            return False
        if _AGENTS_FOLDER.search(hit.literal):
            return self._is_run or bool(_RUN_OR_LOADED.search(hit.before))
        return self._is_instructions and not self._is_a_skill and is_in_a_workspace(self._source)

    def _may_be_nobodys(self, hit: Hit, account: str) -> bool:
        """One file's `/home/storage/a` is as often a plain folder, a container's or an example."""
        is_lived_in = (
            "/." in hit.literal or _PROGRAM_OR_KEY.search(hit.literal) or _ENTERED.search(hit.before)
        )
        is_known = is_lived_in or _OF_A_LOGIN.search(self._path) or is_the_owners(self._source, account)
        return not is_known or self._may_be_a_services(account)

    def _may_be_a_services(self, name: str) -> bool:
        """Servers and containers are full of their services' homes."""
        if not sets_up_servers(self._source) or self._is_instructions:
            return False
        is_a_namesake = name in re.split("[/_-]", self._path.rpartition("/")[0])
        return not self._is_run or is_a_namesake or self._is_about_a_container

    def _shows_a_person(self, hit: Hit, name: str) -> bool:
        is_a_login = name in logins_of_ansible(self._source)
        return self._is_on_the_host(hit) or is_a_login or bool(_ON_A_DESKTOP.search(hit.literal))

    @cached_property
    def _switched_to(self) -> set[str]:
        return set(_SWITCHED_TO.findall(self._text.code))

    @cached_property
    def _is_a_products_module(self) -> bool:
        """It runs in the product's image, and speaks of its users' machines."""
        is_a_module = _MODULE.match(self._path) and not self._text.text.startswith("#!")
        return bool(is_a_module) and is_a_product(self._source)

    @cached_property
    def _is_about_a_container(self) -> bool:
        starts_one = _STARTS_A_CONTAINER.search(self._text.text) and not _A_JOB.search(self._path)
        return bool(starts_one) or goes_into_an_image(self._source)

    @cached_property
    def _is_typed(self) -> bool:
        """A program that saves its settings keeps no comments, but one that makes YAML often writes some."""
        text = self._text.text
        may_be_made = _SAYS_IT_IS_SAVED.match(text) or self._path.endswith((".yml", ".yaml"))
        has_comments = _HAS_A_COMMENT.search(text) and not may_be_made
        return bool(has_comments or _ONLY_PEOPLE_WRITE.search(self._path) or is_a_play(self._source))
