"""The rules that semgrep runs: the bundled ones, their pages in lint_rules/, and the user's own."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from fleetdeploy.errors import CannotLookError, InputError, Problem, did_you_mean
from fleetdeploy.lint import semgrep
from fleetdeploy.lint.comments import TAG
from fleetdeploy.lint.hits import Hit, Text
from fleetdeploy.lint.prefilter import may_match
from fleetdeploy.lint.semgrep import Match, NamedText, search
from fleetdeploy.resources import bundled

_NAMES_THAT_SEMGREP_HEEDS = ("", ".", "..", ".git", ".semgrepignore", ".gitignore")
_LONGEST_PARSED = 500_000


@cache
def _pages() -> dict[str, Path]:
    """Every built-in rule has a page, so this is also the list of them."""
    return {page.stem: page for page in sorted(bundled("lint_rules").rglob("*.md"))}


def summaries() -> dict[str, str]:
    """Each page's first paragraph."""
    return {
        rule: " ".join(page.read_text("utf-8").split("\n\n")[1].split()) for rule, page in _pages().items()
    }


def needs_inventory(rule: str) -> bool:
    return rule in _pages() and _pages()[rule].parent.name == "inventory"


def explanation(rule: str) -> str:
    if rule not in _pages():
        hint = did_you_mean(rule, _pages(), listed=40)
        raise InputError(Problem(f"there is no rule `{rule}`", "--explain", hint))
    return _pages()[rule].read_text("utf-8")


def literal_hits(texts: Sequence[Text]) -> list[Hit]:
    """Of the bundled rules, less those in comments. Raises CannotLookError unless all text was examined."""
    # The first always goes, so that a semgrep that doesn't work is found out on any day.
    due = [*texts[:1], *(text for text in texts[1:] if may_match(text.text, only_secrets=bool(text.place)))]
    in_full, in_part = [text for text in due if not text.place], [text for text in due if text.place]
    # A log or a lock may hold more of the other literals than semgrep will list.
    matches = search(_named(in_full)) + semgrep.search(_named(in_part), kind="secret")
    hits = (
        hit
        for text, found in zip(in_full + in_part, matches, strict=True)
        for hit in _as_hits(text, _one_per_literal(found))
    )
    return [hit for hit in hits if hit.text.code[hit.start : hit.start + 1] == hit.literal[:1]]


def _named(texts: Sequence[Text]) -> list[NamedText]:
    return [NamedText(text.source.path, text.text) for text in texts]


def _one_per_literal(matches: list[Match]) -> list[Match]:
    kept: list[Match] = []
    for match in sorted(matches, key=lambda match: match.start):
        if not kept or kept[-1].end <= match.start:
            kept.append(match)
        elif match.precedence > kept[-1].precedence:
            kept[-1] = match
    return kept


def _as_hits(text: Text, ordered: Sequence[Match]) -> Iterator[Hit]:
    """semgrep counts bytes."""
    encoded = text.text.encode() if ordered else b""
    start = counted_bytes = 0
    for match in ordered:
        start += len(encoded[counted_bytes : match.start].decode(errors="ignore"))
        counted_bytes = match.start
        end = start + len(encoded[match.start : match.end].decode(errors="ignore"))
        yield Hit(text, start, end, match.rule, match.message, match.severity, match.kind)


def parts_that_excuse(texts: Sequence[Text]) -> list[Hit]:
    """By semgrep's parsers for YAML and JSON. In what they can't read, nothing is excused."""
    copies = {
        f"targets/{number}{suffix}": text
        for number, text in enumerate(texts)
        if (suffix := Path(text.source.path).suffix.lower()) in (".yaml", ".yml", ".json")
        and len(text.text) < _LONGEST_PARSED
    }
    if not copies:
        return []
    rules = sorted(bundled("lint_rules").glob("context/*.yaml"))
    finished = semgrep.run({name: text.text.encode() for name, text in copies.items()}, rules)
    try:
        results = json.loads(finished.stdout)["results"]
        return [hit for each in results for hit in _as_hits(copies[each["path"]], [semgrep.as_match(each)])]
    except (ValueError, KeyError, TypeError):
        raise CannotLookError(
            "semgrep's answer about YAML and JSON can't be understood; reinstall it"
        ) from None


def rule_files(folders: Sequence[Path]) -> list[Path]:
    """Only files: given anything else, semgrep would take it for a name in its registry."""
    files = []
    for folder in folders:
        candidates = [folder] if folder.is_file() else sorted(folder.rglob("*.y*ml"))
        in_yaml = (file for file in candidates if file.suffix in (".yaml", ".yml"))
        found = [file for file in in_yaml if not file.stem.endswith(".test")]
        if not found:
            what = "there are no semgrep rules (*.yaml) here"
            raise InputError(Problem(what, os.path.relpath(folder), "check the path"))
        files += [file.absolute() for file in found]
    return files


def custom_hits(texts: Sequence[Text], rules: Sequence[Path], not_covered: list[str]) -> list[Hit]:
    """Of the user's own rules, which may need a file's language and so its name."""
    if not rules:
        return []
    copies = {
        name: (text, content) for number, text in enumerate(texts) for name, content in _copies(number, text)
    }
    if not copies:
        return []
    finished = semgrep.run({name: content for name, (_, content) in copies.items()}, rules)
    try:
        report = json.loads(finished.stdout or b"null")
        if finished.returncode or any("path" not in error for error in report["errors"]):
            raise _bad_rules(rules, report, finished.returncode)
        for error in report["errors"]:
            if error["path"] not in copies:
                raise _bad_rules(rules, report, 2)
            not_covered.append(_unparsed(copies[error["path"]][0], error))
        found = [(copies[result["path"]][0], semgrep.as_match(result)) for result in report["results"]]
    except (ValueError, KeyError, TypeError):
        raise CannotLookError(
            "semgrep's answer to your own rules can't be understood; try them with `semgrep scan`"
        ) from None
    return [hit for text, match in found for hit in _as_hits(text, [match])]


def _copies(number: int, text: Text) -> Iterator[tuple[str, bytes]]:
    """A template comes twice: as it is for regular expressions, and with its tags filled in for a parser."""
    parts = ["step.sh"] if text.source.is_command else text.source.path.split("/")
    kept = [re.sub(r"[^\w.@+-]", "_", part)[-200:] for part in parts if part not in _NAMES_THAT_SEMGREP_HEEDS]
    name = "/".join(["targets", str(number), *(kept or ["file"])])
    yield name, text.text.encode()
    if name.endswith(".j2") and not name.endswith("/.j2"):
        yield name.removesuffix(".j2"), TAG.sub(_filled_in, text.text).encode()


def _filled_in(tag: re.Match[str]) -> str:
    """Keeps every byte's offset."""
    if tag["raw"] is not None:
        return (" " * (tag.start("raw") - tag.start()) + tag["raw"]).ljust(len(tag[0]))
    return ("x" if tag[0].startswith("{{") else " ") * len(tag[0].encode())


def _unparsed(text: Text, error: Any) -> str:
    if not re.search("(?i)pars|syntax|lexical", str(error["type"])):
        raise CannotLookError(
            f"semgrep gave up on {text.source.path} with your own rules; simplify them, or leave it out"
        )
    return f"your own rules could parse only part of {text.source.path}"


def _bad_rules(rules: Sequence[Path], report: Any, status: int) -> Exception:
    if status < 0:
        return CannotLookError(f"semgrep was killed by signal {-status} while running your own rules")
    errors = (report or {}).get("errors", ())
    said = [str(error.get("message", "")).strip().partition("\n")[0] for error in errors]
    folders = ", ".join(dict.fromkeys(os.path.relpath(rule.parent) for rule in rules))
    what = f"semgrep rejects these rules: {'; '.join(said[:3]) or f'exit status {status}'}"
    return InputError(Problem(what, folders, "try them with `semgrep scan --config`"))
