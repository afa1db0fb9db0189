"""The cases that make an error in a file that no phase ships. Any other literal there is a warning."""

import re
from functools import cached_property

from fleetdeploy.lint.credentials import is_real
from fleetdeploy.lint.hits import Hit, Text
from fleetdeploy.lint.places import is_instructions
from fleetdeploy.lint.repositories import (
    accounts_installed,
    goes_into_an_image,
    is_a_play,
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
_A_JOB = re.compile(r"\.service$|cron")
_STARTS_A_CONTAINER = re.compile(r"\b(?:docker|podman) (?:run|create)\b")
_HAS_A_COMMENT = re.compile(r"(?m)^[ \t]*(?:#|;|//)")
_SAYS_IT_IS_SAVED = re.compile(r"(?i)(?:.*\n){0,2}\W+(?:this file (?:is|was) )?(?:generated|written) by ")
_SET_ASIDE = re.compile(
    r"(?:20\d\d-?[01]\d-?[0-3]\d|[/._-](?:archived?|old|legacy|trash|bck|bak)(?![a-z]))[^/]*/"
    r"|/old[._-][^/]*$|[._-](?:old|template)\.\w+$|20\d\d-?[01]\d-?[0-3]\d[^/]*\.json$|/\.fehbg$"
    r"|(?<!/roles)/cache/.*/|/(?:sample|dummy)[^/]*$|/mpv/scripts/|/\.(?:antigen|zgen|zinit|vscode[\w-]*/extensions)/"
)

# Homes.
_HOME = re.compile(r"(?i)(?:\A~|(?:home|homes|Users)[/\\]+)([\w.-]+)")
_STOCK_ACCOUNT = re.compile(
    r"(?i)(?:.*[_-])?(?:user\d*|admin(?:istrator)?|ansible|deploy(?:er)?|app|agent|sandbox|build(?:er)?"
    r"|backups?|docker|home)|svc.*|shared?|data|media|ubuntu|debian|centos|fedora|arch|core|opc|kali|pi"
)
_NOBODYS_HOME = re.compile(
    r"(?i)(?:home|Users)[/\\]+(?:alice|bob|j(?:ohn|ane)?[._]?doe|john|jane|user\d*)(?![\w.-])"
)
_NO_HOME = re.compile(r"\A/home/[\w-]+\.(?:sh|py|txt|log|json|ya?ml)\Z|/my-?(?:project|app)\b")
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
_PROGRAM_OR_KEY = re.compile(r"/bin/|/\.ssh/|\.(?:sh|py)$")
_ON_ANOTHER_MACHINE = re.compile(
    r"""(?:@[\w.${}-]+|\$\{?\w*(?:HOST|SERVER|REMOTE)\}?|\b(?:scp|rsync|sshfs) [^\n]*[\w}])["']?:["']?\Z"""
    r"""|\bssh [^;|&\n]*\s(?:["'][^"']*|<<(?:(?!\nEOF)[\s\S])*)\Z"""
)
_SEARCHED_FOR = re.compile(r"""(?:\bs[|#]|"(?:find|search)": "|\bgrep (?:-\w+ )*["'])\Z""")
_IN_A_COMPLAINT = re.compile(
    r"""(?i)\s[`"][^`"\n]*(?:error:|cannot |no such file|ENOENT|permission denied)[^`"\n]*\Z"""
)
_IN_A_MESSAGE = re.compile(
    r"""(?im)(?:^[ \t]*(?:die|fail|fatal|warn(?:ing)?|err(?:or)?) +["']|["'`]usage:)"""
    r"""[^"`\n]*+(?:\["[^"\n]*)?\Z"""
)
_IF_THERE_IS_NO_HOME = re.compile(r"""\bHOME(?:["'], *["']|:-|["']?[)\]]? *(?:\|\||\?\?|or) *["'])\Z""")
_BOUND = re.compile(r"--(?:listen|bind)[\w-]*[ =]\Z")
_ADVERTISED = re.compile(r"(?i)(?:listen|bind|advertise|published)\w*[^\w\n]+(?:https?://)?\Z")
_PUBLISHED_PORT = re.compile(r"\}?:\d+:\d+")
_NOT_ON_THE_LAN = re.compile(r"172\.(?:1[7-9]|2\d)\.|192\.168\.99\.")  # Docker's and docker-machine's
_RUNS_AS = re.compile(
    r"(?:\b(?:User|Group)=|<string>|\b(?:sudo|su|chown|usermod) [^\n@]*|USER\w*(?:=|:-)\W?)\Z"
)
# A docstring that Python 3 can't parse, and a block of data or output in Markdown.
_DOCSTRING = re.compile(r"""(?ms)(?:\A|:[ \t]*\n)(?>\s|#[^\n]*+)*+[ru]?("{3}|'{3}).*?\1""")
_FENCE = re.compile(r"(?ms)^[ \t]*```(\w*).*?(?:^[ \t]*```|\Z)")
_SHELLS = ("bash", "sh", "shell", "zsh", "powershell")
_DATA = ("json", "jsonc", "json5", "yaml", "yml", "toml", "xml", "text", "txt", "log")


class Evidence:
    def __init__(self, text: Text) -> None:
        self._text, self._source = text, text.source
        self._path = path = path_in_repository(text.source.path).lower().removesuffix(".j2")
        self._is_instructions = is_instructions(text.source.path)
        self._is_a_skill = path.endswith("/skill.md")  # often a stranger's, with its examples
        self._is_run = self._is_instructions or bool(_SCRIPT.search(path) or _SHELL.search(text.text))
        self._is_compose = not self._is_run and bool(_COMPOSE.search(text.text))
        is_settings = self._is_compose or _ONLY_PEOPLE_WRITE.search(path) or _SETTINGS.search(path)
        self._is_in_use = bool(self._is_run or is_settings) and not _SET_ASIDE.search(path)

    def convicts(self, hit: Hit) -> bool:
        if hit.kind == "secret":
            return is_real(hit, self._is_in_use)
        if not self._is_in_use or self._is_only_mentioned(hit):
            return False
        # Nothing says that its machines share servers and accounts, as those of one site do.
        if not is_for_one_site(self._source) and (hit.kind == "path" or not self._is_instructions):
            return True
        if hit.kind == "host":
            return self._is_the_machines_own_address(hit)
        if hit.kind == "user":
            return self._is_a_person_to_run_as(hit)
        if _ON_ANOTHER_MACHINE.search(hit.before):
            return False
        if _OF_ONE_LOGIN.match(hit.literal):
            return self._is_run or self._is_typed
        if hit.rule == "machine-path":
            return False
        home = _HOME.search(hit.literal)
        if not home or _STOCK_ACCOUNT.fullmatch(home[1]):
            return self._is_the_agents_home(hit)
        if self._is_compose:
            return bool(_MOUNTED.search(hit.before))
        if self._may_be_a_services(home[1]) and not self._shows_a_person(hit, home[1]):
            return False
        is_used = _RUN_OR_LOADED.search(hit.before) or _PROGRAM_OR_KEY.search(hit.literal)
        return self._is_run or self._is_typed or bool(is_used or _AGENTS_FOLDER.search(hit.literal))

    def _is_only_mentioned(self, hit: Hit) -> bool:
        if _NO_HOME.search(hit.literal) or _SEARCHED_FOR.search(hit.before):
            return True
        if _IN_A_MESSAGE.search(hit.before) or _IF_THERE_IS_NO_HOME.search(hit.before):
            return True
        account = home[1] if (home := _HOME.search(hit.literal)) else hit.literal
        if self._is_instructions and account in accounts_installed(self._source):
            return True
        if hit.literal == "/root" and self._path.endswith(".service"):
            return True
        if self._is_a_skill and (_NOBODYS_HOME.search(hit.literal) or self._language_at(hit) in _DATA):
            return True
        is_quoted = self._is_instructions and _IN_A_COMPLAINT.search(hit.before)
        return bool(is_quoted) or any(start <= hit.start < end for start, end in self._docstrings)

    def _is_the_machines_own_address(self, hit: Hit) -> bool:
        is_advertised = self._is_compose and _ADVERTISED.search(hit.before)
        is_own = is_advertised or _BOUND.search(hit.before) or _PUBLISHED_PORT.match(hit.after)
        return bool(is_own) and not self._is_instructions and not _NOT_ON_THE_LAN.match(hit.literal)

    def _is_a_person_to_run_as(self, hit: Hit) -> bool:
        name, text = hit.literal, self._text.text
        has_a_home = f"/home/{name}/" in text or f"/Users/{name}/" in text
        is_known = (has_a_home and self._is_run) or name in logins_of_ansible(self._source)
        is_a_person = is_known and not (_STOCK_ACCOUNT.fullmatch(name) or self._is_about_a_container)
        is_here = not hit.after.startswith("@") and not _ON_ANOTHER_MACHINE.search(hit.before)
        return is_a_person and is_here and bool(_RUNS_AS.search(hit.before))

    def _is_the_agents_home(self, hit: Hit) -> bool:
        """`/root` or `/home/ubuntu` is the same on a site's servers, but agents live under any account."""
        if self._is_a_skill and self._language_at(hit) not in _SHELLS:
            return False
        if _AGENTS_FOLDER.search(hit.literal):
            return self._is_run or bool(_RUN_OR_LOADED.search(hit.before))
        return self._is_instructions and is_in_a_workspace(self._source)

    def _may_be_a_services(self, name: str) -> bool:
        """Servers and containers are full of their services' homes."""
        if not sets_up_servers(self._source) or self._is_instructions:
            return False
        if not self._is_run:
            return not self._path.endswith("/.env")
        is_a_namesake = name in re.split("[/_-]", self._path.rpartition("/")[0])
        return is_a_namesake or self._is_about_a_container

    def _shows_a_person(self, hit: Hit, name: str) -> bool:
        is_a_volume = self._is_run and _VOLUME_OPTION.search(hit.before)
        is_a_login = name in logins_of_ansible(self._source)
        return bool(is_a_volume or is_a_login or _ON_A_DESKTOP.search(hit.literal))

    @cached_property
    def _is_about_a_container(self) -> bool:
        starts_one = _STARTS_A_CONTAINER.search(self._text.text) and not _A_JOB.search(self._path)
        return bool(starts_one) or goes_into_an_image(self._source)

    @cached_property
    def _is_typed(self) -> bool:
        """A program that saves its settings keeps no comments."""
        text = self._text.text
        has_comments = _HAS_A_COMMENT.search(text) and not _SAYS_IT_IS_SAVED.match(text)
        return bool(has_comments or _ONLY_PEOPLE_WRITE.search(self._path) or is_a_play(self._source))

    def _language_at(self, hit: Hit) -> str:
        around = (block for block in self._blocks if block.start() <= hit.start < block.end())
        return next((block[1].lower() for block in around), "")

    @cached_property
    def _blocks(self) -> list[re.Match[str]]:
        return list(_FENCE.finditer(self._text.text))

    @cached_property
    def _docstrings(self) -> list[tuple[int, int]]:
        found = _DOCSTRING.finditer(self._text.text) if self._path.endswith(".py") else ()
        return [each.span() for each in found]
