"""What sort of file lint has found. None of this is asked about a file that a phase ships."""

import re
from dataclasses import dataclass
from pathlib import Path

from fleetdeploy.lint.repositories import is_a_play, is_ansibles, is_loaded_as_variables, path_in_repository
from fleetdeploy.lint.sources import as_text, is_unsigned_binary
from fleetdeploy.model.finding import LintSource


@dataclass(frozen=True)
class Place:
    """A sort of file in which only secrets count."""

    name: str
    paths: str = "(?!)"  # searched for in the path, in lower case and with a leading slash
    has_samples: bool = False  # so a password that anyone could think of is no secret


_DATA = r"[^/]*\.(?:json|ya?ml|txt|html?|xml|toml|ini)$"

BINARY = Place("binary data", has_samples=True)
PROSE = Place(
    "prose",
    r"\.(?:md|markdown|mdx|rst|adoc|org|tex|rtf|doc)$|/\.git/\w+msg$"
    r"|/(?:authors|changelog|changes|copying|license|notice|readme|notes|todo)(?:\.txt)?$"
    r"|/(?:docs?|documentation)/(?:.*/)?[^/]*\.(?:txt|html?|json)$",
    has_samples=True,
)
VARIABLES = Place(
    "a file of variables",
    r"/(?:group_vars|host_vars)/|/roles/.*/vars/|/vars(?:/[^/]+)?\.ya?ml$|/ansible\.cfg$"
    r"|/inventor(?:y|ies)/(?:.*/)?(?:[^/.]*|[^/]*\.(?:ya?ml|ini))$"
    r"|/(?:hosts|inventory|nodes|machines|servers|devices)\.(?:ya?ml|ini|nix|json)(?:\.j2)?$"
    r"|\.(?:tfvars|pkrvars)(?:\.json|\.hcl)?$|/(?:variables|vars|constants)\.(?:tf|pkr\.hcl|nix)$"
    r"|/values\.ya?ml$",
)
_FIXTURES = Place(
    "a test or a fixture",
    r"/(?:_*fixtures?_*|test[_-]?data|__snapshots__|__mocks__|__tests__|molecule|cassettes|evals)/"
    r"|/(?:tests?|spec)/(?!.*\.(?:ba)?sh$)|[._](?:test|spec)\.(?:[cm]?[jt]sx?|go|rb)$",
    has_samples=True,
)
_COPIES = Place(
    "a backup or another project's code",
    r"_(?:bak|old)$|\.(?:bak|bkp?|backup|old|orig|save|swp)(?:[._-][\w.-]*\d)?$|~$|\.min\.(?:js|css)$"
    r"|\.(?:bak|old)/|\.\w+\.bak[._-][^/]*$|\.(?:pre-oh-my-zsh|omz-uninstalled-[^/]*|pacsave|rpmsave|dpkg-old)$"
    r"|(?<!/roles)/[._]?(?:(?:archived|old)(?:[_-]\w+)?|archive|deprecated|unused)/"
    r"|backups?[/_-]20\d\d-?\d\d-?\d\d[^/]*/|\.json\.[^/]*20\d\d-\d\d-\d\d[^/]*$"
    r"|[._-](?:backup|bak)[\d._-]*\.(?:json|txt)$"
    r"|/(?:site-packages|\.venv|venv/bin|vendor|third_party|elpa|plugged|\.terraform|ansible_collections)/",
    has_samples=True,
)
_RECORDS = Place(
    "what a program wrote",
    r"[/.]log(?:[.-][\d-]+)?$"
    r"|/(?:bookmarks|history|session\w*|recent[\w-]*|vifminfo|workspace)(?:\.(?:ini|json|xml|vim))?$"
    r"|\.(?:jsonl|ndjson|csv|tsv|out|tfstate|map|har|svg|patch|diff|xbel|shada|m3u8?|\w+[_-]session)$"
    r"|20\d{6}[_-]\d{6}\.txt$"
    r"|(?:[._]|/\.\w{1,8})history$|/\.histfile$|[/._-]log[._-][^/]*\.txt$|/\.(?:z|lesshst|xsession-errors)$|/\.cache/"
    r"|/\.claude/settings\.local\.json$"
    r"|/xfce4/(?:desktop|xfconf)/|/gimp/[\d.]+/|/(?:global|workspace)storage/"
    r"|/(?:obj|bin/(?:debug|release)|target/(?:debug|release)|\.build|\.next|\.nuxt|\.idea|cmakefiles)/|\.(?:cache|err)$"
    r"|/(?:browser_?profile|[\w-]*user[_-]?data)/|/(?:logs|memory)/(?:.*/)?[^/]*\.jsonl?\.\w+$"
    r"|/\.local/(?:state/|share/(?!applications|bin|scripts))(?!.*\.(?:sh|py)$)"
    r"|/(?:config\.status|\.viminfo|\.netrwhist|\.zcompdump[^/]*|fish_variables|lv-settings\.lua|\.(?:git|docker)ignore)$"
    r"|/\.?(?:logs?|state|memory|reports?|outputs?|results?|cache|sessions|runs|artifacts"
    rf"|backups?|archived?)/(?:.*/)?{_DATA}"
    r"|[/._-](?:state|report|results?|log|cache|history|snapshot|dump)(?:[._-][\dt_-]+)?\.(?:json|txt|el)$",
)
_PLACES = (
    PROSE,
    _FIXTURES,
    _COPIES,
    Place(
        "a lock",
        r"\.lock(?:\.hcl|b|file)?$|[.-]lock\.(?:json|ya?ml)$|/(?:go\.sum|npm-shrinkwrap\.json)$",
        True,
    ),
    Place(
        "a translation",
        rf"\.(?:pot?|xlf|xliff|arb|ftl)$|/(?:locales?|i18n|l10n|translations)/(?:.*/)?{_DATA}",
        True,
    ),
    Place(
        "an example",
        r"/(?:[\w-]*-)?(?:examples?|samples?)(?:-\w+)?/"
        r"|[/._-](?:example|sample|dummy|dist)(?:\.\w+|[_-]env)?$|env\.template$",
        True,
    ),
    Place("a role's defaults", r"/roles/.*/defaults/|/defaults/main\.ya?ml$", has_samples=True),
    VARIABLES,
    _RECORDS,
    Place("a CI service's jobs", r"/\.(?:github/workflows|circleci)/|/\.(?:travis|gitlab-ci|drone)\.yml$"),
    Place(
        "the description of one machine or user",
        r"/(?:hosts|machines)/[^/]+/|\A/host-[^/]+/|/(?:hosts?|machines?|users)/.*\.nix$"
        r"|/(?:hardware|disko?)[^/]*(?:/[^/]*)?\.nix$|[/_.]fstab$|/vagrantfile$",
    ),
)
_INSTRUCTIONS = re.compile(
    r"/(?:(?i:skill)|TOOLS|AGENTS?|CLAUDE|GEMINI|QWEN|SOUL|HEARTBEAT|BOOT|BOOTSTRAP|IDENTITY|USER"
    r"|\.?(?i:hermes)|[^/]*[.-](?:instructions|prompt|agent))(?:\.local|\.override)?\.md$"
    r"|/\.(?:claude|cursor|windsurf|codex|opencode|roo|kiro)"
    r"/(?:commands?|agents?|rules|prompts|workflows|steering)/.*\.md$"
    r"|/\.clinerules/.*\.md$"
)
_ANSIBLE_HOSTS = re.compile(
    r"(?m)^[^#\n]*\bansible_(?:ssh_)?(?:host|user)=|^all:\s+(?:hosts|children|vars):"
    r"|^ *ansible_(?:host|user):"
)
_WRITTEN_BY_A_PROGRAM = re.compile(
    r"(?i)\[?\d{4}[/-]\d\d[/-]\d\d[ T-]\d\d:\d\d"
    r"|(?:.*\n){0,2}\W+(?:(?:this file (?:is|was) )?(?:auto-?|automatically )generated"
    r"|do not edit! this file will be)"
)
# Nobody types a process's whole environment, or the time of each entry.
_SAVED_JSON = re.compile(r'"(?:SHLVL|OLDPWD)": ?"|"timestamp": ?"?\d')
_LIST_OF_HOSTS = re.compile(r"(?m)^\[[\w:-]+\]\s+[\w.-]+$")
_YAML_MAPPING = re.compile(r"(?>(?:#.*|---|[ \t]*)\n)*+(?!services:|version:|apiVersion:)\w+:")


def is_instructions(path: str) -> bool:
    """An agent does what such a file says."""
    return bool(_INSTRUCTIONS.search(f"/{path}"))


def place_of(source: LintSource) -> Place | None:
    """None for a file that is checked in full."""
    if is_unsigned_binary(source.content):
        return BINARY
    path = path_in_repository(source.path).lower()
    # A skill may be called anything.
    path = re.sub(r"/skills/[^/]+/", "/skills/skill/", path)
    places = (place for place in _PLACES if not (place is PROSE and is_instructions(source.path)))
    return next((place for place in places if re.search(place.paths, path)), None) or _by_content(
        source, path
    )


def _by_content(source: LintSource, path: str) -> Place | None:
    file = Path(source.path)
    if _WRITTEN_BY_A_PROGRAM.match(as_text(source.content[:400])) and not is_instructions(source.path):
        return _RECORDS
    if file.suffix == ".json" and _SAVED_JSON.search(as_text(source.content)):
        return _RECORDS
    if file.suffix == ".plist" and "<key>Label</key>" not in as_text(source.content):
        return _RECORDS  # an application's preferences, not a job of launchd's
    if file.name == ".env":
        return VARIABLES if any(file.parent.glob("*compose*.y*ml")) else None
    if file.suffix not in ("", ".ini", ".yml", ".yaml") or source.content.startswith(b"#!"):
        return None
    text = as_text(source.content)
    if is_a_play(source):
        return None
    if _ANSIBLE_HOSTS.search(text) or is_loaded_as_variables(source):
        return VARIABLES
    is_payload = re.search(r"/(?:files|templates|\.\w+)/", path) or "\nservices:" in text
    is_named_so = re.search(r"var|inventory|hosts|settings|/(?:config|all|common)\.ya?ml$", path)
    holds_values = _LIST_OF_HOSTS.search(text) or (is_named_so and _YAML_MAPPING.match(text))
    return VARIABLES if holds_values and not is_payload and is_ansibles(source) else None
