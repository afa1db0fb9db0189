"""What a patch may show of one agent's files."""

import contextlib
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.configs import format_of, read_config
from fleetdeploy.formats.configs.tree import as_text, flatten
from fleetdeploy.kinds.config import configs
from fleetdeploy.kinds.file.patching import WORD, Mask
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.masking import MASK, Redactor
from fleetdeploy.model import paths
from fleetdeploy.model.file_records import FileRecords
from fleetdeploy.model.patterns import PathPatterns, text_matches
from fleetdeploy.model.snapshot import AgentState, Fields, of_kind
from fleetdeploy.model.watch import ConfigFile, Watch
from fleetdeploy.regex import regex

# What comes before a line's value: its key, or a section's header.
_HEAD = regex(r"""[\s\[{"'-]*(?:export )?[\w.@/ -]*["']?\s*[:=\]]""")
_MASKS = regex(r"\*{3}(?:[ \t:;=#<>()`]*\*{3})+")


class Discretion:
    def __init__(
        self,
        watch: Watch,
        home: str,
        redactor: Redactor,
        states: Sequence[AgentState],
        shipped_as_secret: Iterable[str],
    ) -> None:
        """`states` are the snapshots whose files may be shown."""
        self._watch, self._home, self._patterns = watch, home, PathPatterns(watch.secret, home)
        self.redactor = redactor
        self._scopes = [state.files.scope for state in states if state.files and state.files.scope]
        self._secret, self._links = set(shipped_as_secret), dict[str, str]()
        for scope in self._scopes:
            self._secret |= {real for link, real in scope.links.items() if self._is_named_secret(link)}
        for records in (FileRecords.of(state.files.records) for state in states if state.files):
            for key in records.links():
                self._note_if_secret(paths.path_of(key, home), records[key])
        keyed = [section.source for state in states for section in state.sections_of(configs.KIND)]
        keyed += [
            gap.source for state in states for gap in of_kind(configs.KIND, state.unknown) if gap.source
        ]
        self._formats = {key: format_of(key) or "json" for key in keyed}
        self._formats |= {paths.key_of(each.path, home): each.format for each in watch.configs}

    def note_earlier_link(self, key: str, fields: Fields) -> None:
        """One that has changed, and that none of the snapshots may have as it was."""
        path = paths.path_of(key, self._home)
        self._links[path] = _led_to(path, fields["target"])
        self._note_if_secret(path, [fields])

    def is_secret(self, key: str, records: Collection[Fields] = ()) -> bool:
        """By any of its names, or as it was one when a record was made."""
        names = self._names(paths.path_of(key, self._home), records)
        return any("_keys" in each for each in records) or any(map(self._is_named_secret, names))

    def learn(self, key: str, contents: Iterable[bytes]) -> None:
        """A secret that has left a config may still stand in another file."""
        for content in contents if key in self._formats else ():
            scan, config = self._scan(key)
            configs.learn_secrets(scan, config, _leaves(content, config))

    def mask_for(self, key: str, contents: Iterable[bytes]) -> Mask:
        """Of a config that is compared key by key, only the keys and the values that its records show.

        It goes by the words that may show. A value can be spelt in too many ways to be found and hidden.
        """
        is_all_shown = any(text_matches(pattern, f"{key}:*") for pattern in self._watch.show_values)
        if key not in self._formats or is_all_shown:
            return self.redactor.mask_content
        names, shown, hidden = set[str](), set[str](), set[str]()
        for content in contents:
            scan, config = self._scan(key)
            leaves = _leaves(content, config)
            records = configs.section_of(scan, config, leaves).records
            names.update(*(_parts(name.removeprefix(f"{key}:")) for name in records))
            values = Counter(word for (fields,) in records.values() for word in _words(fields["value"]))
            shown.update(values)
            hidden.update(Counter(word for _, value in leaves for word in _words(value)) - values)
        shown, names = (shown | names) - hidden, names - {MASK}

        def masked(line: str) -> str:
            head = found.end() if (found := _HEAD.match(line)) else 0

            def word(found: re.Match[str]) -> str:
                is_name = found.end() <= head and _parts(found[0]) <= names
                return found[0] if is_name or found[0] in shown or found[0] in ("-", "export") else MASK

            return _MASKS.sub(MASK, WORD.sub(word, line))

        return lambda text: "\n".join(map(masked, self.redactor.mask_content(text).split("\n")))

    def _scan(self, key: str) -> tuple[Scan, ConfigFile]:
        scan = Scan(self._home, self._watch, self.redactor.for_names(), AgentState(""))
        return scan, ConfigFile(paths.path_of(key, self._home), self._formats[key])

    def _note_if_secret(self, link: str, records: Collection[Fields]) -> None:
        """A link with a secret's name makes a secret of what it leads to."""
        if self._patterns.matches(link):
            self._secret |= self._names(link, records)

    def _is_named_secret(self, path: str) -> bool:
        return self._patterns.matches(path) or not self._secret.isdisjoint([path, *paths.ancestors(path)])

    def _names(self, path: str, records: Collection[Fields]) -> set[str]:
        key = paths.key_of(path, self._home)
        targets = (each["target"] for each in records if isinstance(each.get("target"), str))
        return {
            path,
            *(scope.real_path(key, follow=True) for scope in self._scopes),
            paths.through_links(path, self._links),
            *(_led_to(path, target) for target in targets),
        }


def _led_to(link: str, target: str) -> str:
    return paths.normal(posixpath.join(posixpath.dirname(link), target))


def _leaves(content: bytes, config: ConfigFile) -> configs.Leaves:
    with contextlib.suppress(FormatError):
        return flatten(read_config(content, config.format))
    return ()


def _words(value: object) -> list[str]:
    return WORD.findall("null" if value is None else as_text(value))


def _parts(name: str) -> set[str]:
    return {part for word in WORD.findall(name) for part in word.split(".")}
