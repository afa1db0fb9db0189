"""Takes files: each into the source of the step that writes it, or else as a new step."""

import codecs
import hashlib
import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from fleetdeploy.errors import InputError, Problem
from fleetdeploy.inventory.views import ReadyStep
from fleetdeploy.kinds.file import secret_files
from fleetdeploy.lint.fixing import escaped, saved_like
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.pull.ansible_merging import merged_as_ansibles
from fleetdeploy.pull.draft import RefusedError
from fleetdeploy.pull.merging import ConflictError, Texts, merged
from fleetdeploy.pull.reading import MOST_BYTES, Found, Reader
from fleetdeploy.pull.taking import OwnStep, Taken, Taking, diff_of, shown
from fleetdeploy.pull.values import OwnValues
from fleetdeploy.render.renderer import is_template
from fleetdeploy.steps.copy import CopyStep
from fleetdeploy.steps.placing import Placement, ShippedFile
from fleetdeploy.steps.remove import RemoveStep
from fleetdeploy.steps.symlink import SymlinkStep
from fleetdeploy.steps.template import TemplateStep
from fleetdeploy.text import decode_file, from_bytes, joined, to_bytes

_ATTRIBUTES = {"mode": "mode", "owner": "uid", "group": "gid"}  # with the field that may also spell it
_LARGEST_TEMPLATE = 1 << 20


def written_by(ready: ReadyStep, home: str) -> dict[str, ShippedFile | str]:
    """By path: a file, or where a link leads."""
    if isinstance(ready.action, Placement):
        return {**{file.path: file for file in ready.action.files}, **ready.action.links}
    if isinstance(step := ready.step, SymlinkStep):
        is_in_home = paths.after_home(step.target) is not None
        return {
            paths.absolute(step.dest, home): paths.absolute(step.target, home) if is_in_home else step.target
        }
    return {}


def _is_as_found(found: Found, home: str, steps: Sequence[ReadyStep]) -> bool:
    last = next(filter(None, (written_by(ready, home).get(found.path) for ready in reversed(steps))), None)
    return last.holds(found.content) if isinstance(last, ShippedFile) else last == found.entry.target


class Files:
    def __init__(self, taking: Taking, named: Sequence[str]) -> None:
        self._taking, self._agent, self._draft = taking, taking.agent, taking.draft
        self._home = home = taking.agent.home
        if any("\0" in path for path in named):
            raise InputError(Problem("a path holds a NUL"))
        self.named = list(dict.fromkeys(paths.absolute(path, home) for path in named))
        self._secret = PathPatterns(self._agent.watch.secret, home)
        self._really_secret: set[str] = set()
        self._owners = {
            path: (step, what) for step in taking.steps for path, what in written_by(step.ready, home).items()
        }
        self._folders = {
            paths.absolute(step.dest, home): (own, source)
            for own in taking.steps
            if isinstance(step := own.ready.step, CopyStep) and step.src
            if (source := self._draft.inventory.templates / step.src).is_dir()
        }
        self._draft.copied_folders |= {source.resolve() for _, source in self._folders.values()}

    def take(self) -> None:
        reader = Reader(self._agent, self._user_for)
        followed = [
            path for path, (own, _) in self._owners.items() if getattr(own.ready.step, "follow", False)
        ]
        everything = reader.listed(self.named, followed)
        self._rename_as_owned(everything, reader)
        # A link with a secret's name makes a secret of what it leads to.
        self._really_secret = set(reader.real_paths(list(self._agent.redactor.files_learned)).values())
        files = [each for each in everything if each.entry.type == "file" and each.entry.size <= MOST_BYTES]
        reader.read([each for each in files if not self._obstacle(each)])
        folders = {posixpath.dirname(each.path) for each in everything}
        for found in (each for each in everything if each.path not in folders):
            with self._taking.taking(secret_files.KIND, self._key(found.path), found.path) as taken:
                self._take(found, taken)
        present = {each.path for each in everything}
        gone = [
            path
            for path in self._owners
            if path not in present and any(paths.is_under(path, root) for root in self.named)
        ]
        ignored = PathPatterns(self._agent.watch.ignore, self._home)
        if keys := [self._key(path) for path in gone if not ignored.matches(path)]:
            self._taking.notes.append(
                f"{self._agent.name} lacks {joined(keys)}; pull removes nothing from the repository"
            )

    def _key(self, path: str) -> str:
        return paths.key_of(path, self._home)

    def _user_for(self, path: str) -> str | None:
        step = self._owners[path][0].ready if path in self._owners else None
        return step.sudo if step and step.sudo is not None else self._agent.watch.named.sudo_for(path)

    def _rename_as_owned(self, everything: Sequence[Found], reader: Reader) -> None:
        """A step may know the file by another name, through a linked folder or with `follow`."""
        unowned = {
            each.real: each
            for each in everything
            if each.path not in self._owners and each.entry.type == "file"
        }
        files = [path for path, (_, what) in self._owners.items() if isinstance(what, ShippedFile)]
        for path, real in reader.real_paths(files if unowned else []).items():
            if real in unowned:
                unowned[real].path = path

    def _obstacle(self, found: Found) -> str | None:
        what = self._owners.get(found.path, (None, None))[1]
        names = [found.path, found.real, *(what.names(self._home) if isinstance(what, ShippedFile) else ())]
        if found.entry.target:
            names.append(paths.normal(posixpath.join(posixpath.dirname(found.path), found.entry.target)))
        is_folder = found.entry.type == "directory"
        if found.real in self._really_secret or any(self._secret.matches(name, is_folder) for name in names):
            return "it is a secret file; if it is none, put `!PATTERN` in watch.secret"
        if any(paths.is_within(name, posixpath.dirname(self._agent.records)) for name in names):
            return "it is among fleetdeploy's own records"
        if found.path == self._agent.crontab_file:
            return "it stands for the crontab; take its jobs with --cron"
        if found.entry.type not in ("file", "symlink"):
            return (
                "it is an empty folder" if found.entry.type == "directory" else f"it is a {found.entry.type}"
            )
        if found.entry.size > MOST_BYTES:
            return f"it is larger than {MOST_BYTES >> 20} MB"
        for own in self._taking.steps if what is None else ():
            step = own.ready.step
            if isinstance(step, RemoveStep) and paths.is_within(
                found.path, paths.absolute(step.path, self._home)
            ):
                return f"phase {own.phase.name} removes it"
        return None

    def _take(self, found: Found, taken: Taken) -> None:
        if why := self._obstacle(found):
            taken.pulled.status, taken.pulled.reason = "refused" if found.is_named else "left out", why
            return
        if found.path in self._owners:
            self._take_edit(found, taken, *self._owners[found.path])
        else:
            if found.path in (*self._agent.watch.named.paths, *self._agent.watch.named.followed):
                self._taking.mistakes.raise_if_any(self._agent.redactor)  # its step may be one of those
            self._adopt(found, taken)
        if taken.pulled.is_taken:
            taken.holds = partial(_is_as_found, found, self._home)
            taken.mark = self._mark(found.path, found.entry.sha256 or found.entry.target or "")

    def _mark(self, path: str, sha256: str) -> str:
        return self._taking.mark(path, sha256, self._taking.folder.ledger.managed.get(self._key(path), ""))

    def _take_edit(self, found: Found, taken: Taken, own: OwnStep, what: ShippedFile | str) -> None:
        pulled = taken.pulled
        pulled.phase = own.phase.name
        if isinstance(what, str) != (found.entry.type == "symlink"):
            raise ConflictError(
                f"it is now a {found.entry.type}; change its step in phase {own.phase.name} by hand"
            )
        if isinstance(what, str):
            return self._take_target(found, taken, own, what)
        content, key, ledger = found.content or b"", self._key(found.path), self._taking.folder.ledger
        if not what.holds(content):
            is_known = key in ledger.managed
            if not (
                self._taking.request.overwrite or self._taking.was_pulled(self._mark(found.path, what.sha256))
            ):
                if is_known and ledger.holds_what_we_wrote(key, hashlib.sha256(content).hexdigest()):
                    pulled.reason = "it is as its phase wrote it, and the repository is newer"
                    return None
                if not (is_known and ledger.holds_what_we_wrote(key, what.sha256)):
                    pulled.diff = self._conflict_diff(content, what.content)
                    raise self._taking.newer_work(own, was_deployed=is_known, file=key)
            pulled.diff = self._conflict_diff(content, what.content)
            try:
                pulled.source = self._edit_source(own, what, content)
            except RefusedError:
                pulled.diff = ()
                raise
            pulled.status = "edited"
        return self._take_attributes(found, taken, own, what)

    def _take_target(self, found: Found, taken: Taken, own: OwnStep, was: str) -> None:
        step, target = own.ready.step, found.entry.target or ""
        if target == was:
            return
        if not isinstance(step, SymlinkStep):
            raise ConflictError(f"it now leads to {target}; change the link in the copied folder by hand")
        is_ours = self._taking.was_pulled(self._mark(found.path, was))
        if not (
            is_ours
            or self._taking.request.overwrite
            or self._taking.is_as_deployed(own, taken.pulled.key, lambda _: {"target": was})
        ):
            raise self._taking.newer_work(
                own, was_deployed=bool(self._taking.folder.ledger.in_force(own.phase.name))
            )
        if step.target.startswith("~") and paths.is_under(target, self._home):
            target = f"~/{self._key(target)}"
        self._taking.edit_option(own, "target", target)
        taken.pulled.status, taken.pulled.source = "edited", self._draft.inventory.shown_path

    def _conflict_diff(self, agents: bytes, ours: bytes) -> tuple[str, ...]:
        return (
            ()
            if self._lost_a_secret(ours, agents)
            else diff_of(agents, ours, self._agent.redactor.mask_content)
        )

    def _lost_a_secret(self, ours: bytes, agents: bytes) -> bool:
        """Then any new line may hold its successor, which nothing would mask."""
        old, new = from_bytes(ours), from_bytes(agents)
        secrets = self._agent.redactor.known_in(old)
        is_rarer = any(new.count(secret) < old.count(secret) for secret in secrets)
        return is_rarer and not set(new.splitlines()) <= set(old.splitlines())

    def _edit_source(self, own: OwnStep, file: ShippedFile, content: bytes) -> str:
        """Returns which one it is."""
        step, text = own.ready.step, from_bytes(content)
        if self._lost_a_secret(file.content, content):
            raise ConflictError(
                "a secret in it has changed; set its variable first, or the value that it looks up"
            )
        if file.source and not isinstance(step, TemplateStep):
            old, template = from_bytes(file.content), self._as_template(own, file, content)
            if template is None:
                self._taking.require_no_secret(old, text, is_a_template=False, is_text="\0" not in text)
            else:
                self._taking.require_no_secret(escaped(old), template)
                self._draft.new_templates.add(own.ready.entry.route)
            self._draft.edit(file.source, content if template is None else to_bytes(template))
            return shown(file.source)
        if not _is_utf_8_text(content):
            raise ConflictError("it is no longer UTF-8 text; ship it with `copy` and `src`")
        if isinstance(step, TemplateStep) and file.source:
            if b"\r\n" in file.content:  # the step puts them there
                text = text.replace("\r\n", "\n")
            elif "\r\n" in text:
                raise ConflictError("it has CRLF line ends now, and a template's end in LF")
            return self._edit_template(own, step.src, text) or shown(file.source)
        self._taking.edit_option(own, "content", text)
        return self._draft.inventory.shown_path

    def _as_template(self, own: OwnStep, file: ShippedFile, content: bytes) -> str | None:
        """A copied file becomes one if its new lines hold this agent's values, and others get it too."""
        taking, entry, source = self._taking, own.ready.entry, file.source
        if not (source and _fits_a_template(file.content) and _fits_a_template(content)):
            return None
        # Whatever else ships it, or may, would get the Jinja.
        if self._draft.steps_that_may_ship(source) != [entry] or is_template(entry.options["src"]):
            return None
        if len(taking.reached_by(own)) == 1 or source.suffix == ".j2" or self._is_of_a_folder(own):
            return None
        old, render = {source: escaped(from_bytes(file.content))}, taking.render_text
        own_values, plain = (
            merged(old, render, from_bytes(content), values)[source]
            for values in (taking.values_for(own), OwnValues())
        )
        return None if own_values == plain else own_values

    def _is_of_a_folder(self, own: OwnStep) -> bool:
        return any(own is other for other, _ in self._folders.values())

    def _edit_template(self, own: OwnStep, src: str, wanted: str) -> str:
        renderer, variables = self._taking.scope.renderer, self._taking.scope.variables
        first = renderer.with_drafts({path: file.new for path, file in self._draft.files.items()})
        first.file(src, variables)
        saved = {path.resolve(): content for path, content in first.files_read.items()}
        texts = {
            path: re.sub(r"\r\n?", "\n", decode_file(content, "surrogateescape"))
            for path, content in saved.items()
        }

        def render(drafts: Texts) -> str:
            drafted = renderer.with_drafts({path: to_bytes(text) for path, text in drafts.items()})
            text = drafted.file(src, variables)
            return text.replace("\r\n", "\n") if syntax and syntax.newline_sequence == "\r\n" else text

        main, values = next(iter(texts)), self._taking.values_for(own)
        if syntax := renderer.syntax(texts[main]):
            edited = merged_as_ansibles(texts, render, wanted, values, syntax)
        else:
            edited = merged(texts, render, wanted, values)
        if render({**texts, **edited}) != wanted:
            raise ConflictError("the template can't be made to render it; edit that by hand")
        for path, text in edited.items():
            if not _is_utf_8_text(saved[path]) or saved_like(texts[path], saved[path]) != saved[path]:
                raise ConflictError(
                    f"{shown(path)} would not keep its bytes; save it as UTF-8, with one kind of line end"
                )
            self._taking.require_no_secret(texts[path], text)
        for path, text in edited.items():
            self._draft.edit(path, saved_like(text, saved[path]))
        return joined(list(map(shown, edited)))

    @cached_property
    def _baseline(self) -> Mapping[str, Sequence[Fields]]:
        baseline = self._taking.baselines.get(self._agent.name)
        return baseline.state.files.records if baseline and baseline.state.files else {}

    def _take_attributes(self, found: Found, taken: Taken, own: OwnStep, file: ShippedFile) -> None:
        """A step that names none leaves them as they are, and then the baseline says what they were."""
        entry, step, said = own.ready.entry, own.ready.step, []
        (then,) = self._baseline.get(self._key(found.path), [{"mode": "0755" if file.executable else "0644"}])
        is_alone = not self._is_of_a_folder(own)
        for name, number in _ATTRIBUTES.items():
            now, declared = getattr(found.entry, name), getattr(step, name)
            was = declared or then.get(name, now)
            if was in (now, str(getattr(found.entry, number))):
                continue
            is_newer = declared and not self._was_declared(own, taken.pulled.key, name, declared)
            is_sure = declared or self._key(found.path) in self._baseline
            if is_alone and is_sure and not (is_newer or is_template(entry.options.get(name) or "")):
                self._draft.set_option(entry, name, escaped(now))
                taken.pulled.status = "edited"
                taken.pulled.source = taken.pulled.source or self._draft.inventory.shown_path
                said.append(f"{name} {was} -> {now}")
            else:
                said.append(
                    f"its {name}, {now}, is not taken" + (f", and its phase sets {was}" if declared else "")
                )
                taken.unvouched = taken.unvouched if declared else [taken.pulled.key]
        taken.pulled.reason = "; ".join(said)

    def _was_declared(self, own: OwnStep, key: str, name: str, value: str) -> bool:
        """Also when the phase last ran. If not, the difference may be newer work in the repository."""
        is_a_number = name != "mode" and value.isdecimal()
        fields: Fields = {_ATTRIBUTES[name]: int(value)} if is_a_number else {name: value}
        return self._taking.request.overwrite or self._taking.is_as_deployed(own, key, lambda _: fields)

    def _adopt(self, found: Found, taken: Taken) -> None:
        key, values, entry = self._key(found.path), self._taking.values_for(), found.entry
        dest = escaped(key if paths.absolute(key, self._home) == found.path and key[0] != "~" else f"./{key}")
        if found.content is None:
            target = values.template(entry.target or "")
            self._taking.require_no_secret("", target, is_text=False)
            self._taking.adopt(taken, {"symlink": {"dest": dest, "target": target, **self._sudo(found)}})
            return
        text, mode = from_bytes(found.content), int(entry.mode, 8) & 0o755 | 0o600
        root = next((folder for folder in paths.ancestors(found.path) if folder in self._folders), None)
        # Copying into the home or /etc doesn't make all there the folder's.
        if root in self._agent.watch.named.trees and root:
            self._taking.require_no_secret("", text, is_a_template=False, is_text="\0" not in text)
            self._join_folder(found, taken, root, mode)
            return
        is_plain = _fits_a_template(found.content)
        source = values.template(text) if is_plain else text
        self._taking.require_no_secret("", source, is_a_template=is_plain, is_text="\0" not in text)
        src = self._draft.new_source(self._agent.name, key, ".j2" * is_plain, to_bytes(source), mode)
        options = {
            "src": src,
            "dest": dest,
            "mode": entry.mode,
            **self._ownership(found),
            **self._sudo(found),
        }
        step = {"template" if is_plain else "copy": options}
        self._taking.adopt(taken, step, shown(self._draft.inventory.templates / src))
        if "owner" in options and not (
            self._agent.connection.sudo or self._agent.connection.is_root or "sudo" in options
        ):
            taken.pulled.reason = f"it is {entry.owner}'s, so its step needs `sudo` to change it"

    def _join_folder(self, found: Found, taken: Taken, root: str, mode: int) -> None:
        own, folder = self._folders[root]
        below = paths.key_of(found.path, root)
        if any(part.casefold() in (".git", ".fleetdeploy") for part in below.split("/")):
            raise RefusedError("`copy` leaves such a name out")
        self._draft.add(folder / below, found.content or b"", mode, (own.ready.entry.route, escaped(below)))
        pulled = taken.pulled
        pulled.status, pulled.phase, pulled.source = "adopted", own.phase.name, shown(Path(folder, below))

    def _ownership(self, found: Found) -> dict[str, str]:
        """Unless a new file would get it anyway."""
        connection, entry = self._agent.connection, found.entry
        is_roots_to_make = self._user_for(found.path) or connection.sudo
        is_plain = paths.is_under(found.path, self._home) or not is_roots_to_make
        if is_plain and (entry.uid, entry.gid) == connection.login_ids[:2]:
            return {}
        return {"owner": escaped(entry.owner), "group": escaped(entry.group)}

    def _sudo(self, found: Found) -> dict[str, Any]:
        user = self._user_for(found.path)
        return {"sudo": user} if user and user != self._agent.connection.sudo else {}


def _fits_a_template(content: bytes) -> bool:
    """Rendering would drop CRs and a byte order mark."""
    is_plain = b"\r" not in content and not content.startswith(codecs.BOM_UTF8)
    return is_plain and len(content) <= _LARGEST_TEMPLATE and _is_utf_8_text(content)


def _is_utf_8_text(content: bytes) -> bool:
    return b"\0" not in content and content.decode(errors="ignore").encode() == content
