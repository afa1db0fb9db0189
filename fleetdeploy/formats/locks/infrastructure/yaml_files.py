"""The images, charts and actions in a YAML file, by their shapes, whichever tool it is for."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import plain_yaml, shape, sources
from fleetdeploy.formats.locks.infrastructure import galaxy, pins
from fleetdeploy.formats.locks.infrastructure.pins import Use
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

_Route = tuple[str, ...]
_MOST_VALUES = 500_000  # after aliases are expanded
_WORDS = regex(
    r"(?i)image|chart|uses|container|version|tag|roles|collections|dependencies|src|://|\.io/|ref=|renovate"
)
_TEMPLATE_LINE = regex(r"(?m)^[ \t]*(?:(?:\{\{.*\}\}|\{%.*%\}|\{#.*#\}|%\{.*\})[ \t]*)$")
_TEMPLATE = regex(r"\$?\{\{[^\n]{0,500}?\}\}|\{%[^\n]{0,500}?%\}")
_BLANK = "$_"  # stands for what a template fills in
_EMBEDDED = regex(r"(?m)^[ -]*(?:image|tag):")
_HOSTED_IMAGE = regex(r"[\w-]+(?:\.[\w-]+)+/[\w./-]+:(?:v?\d[\w.-]*|[\w.-]+(?=@))(?:@sha256:\w+)?")
_PINNING_LINE = regex(r"""(?m)^[ \t-]*(image|uses|tag|newTag):[ \t]+["']?([^\s"']+)""")
_IMAGE_KEY = regex(r"(?:^|[_-])(?:image|IMAGE)(?:Name|_name)?$|[a-z]Image$|^container$")
_ACTION = regex(r"(?:https://)?(\w[\w.-]*/[\w./-]+)@(\S+)")
_DOWNLOAD = regex(r"https?://(?:[^/]*@)?([\w.:/-]+)/releases/download/([\w.+-]+)/")
_CONTAINERS = {"containers", "initContainers", "ephemeralContainers"}
# They stand in most routes, and tell no user from another.
_FILLERS = {
    "services",
    "jobs",
    "steps",
    "runs",
    "spec",
    "template",
    "jobTemplate",
    "values",
    "image",
    *_CONTAINERS,
}


def read(text: str) -> list[Package]:
    """Any file at all. Of those that don't parse, only a Kubernetes manifest is an error."""
    if not _WORDS.search(text):
        return []
    return pins.packages_of(_uses(text, must_parse=bool(re.search(r"(?m)^apiVersion:", text))))


def read_well_formed(text: str) -> list[Package]:
    return pins.packages_of(_uses(text, must_parse=True))


def read_variables(text: str) -> list[Package]:
    """Ansible's, where `traefik_version: v3.1.0` is a pin too."""
    uses = _uses(text, must_parse=False)
    known = {package.version for _, package in uses}
    for name, version in re.findall(rf"""(?m)^({pins.VARIABLE}):[ \t]+["']?({pins.VERSION})""", text):
        uses += [("", package) for package in pins.pinned(name, version) if version not in known]
    return pins.packages_of(uses)


def read_chart_lock(text: str) -> list[Package]:
    lock = shape.table(next(iter(plain_yaml.documents(text)), None), "the top level")
    shape.required(lock, "digest", str)  # it follows the dependencies
    return read_well_formed(text)


def _uses(text: str, *, must_parse: bool) -> list[Use]:
    if must_parse and (joined := re.search(r"(?m)^[ -]*(?:image|uses):\xa0", text)):  # YAML takes it for text
        raise FormatError("a key lacks the space after its colon", text.count("\n", 0, joined.start()) + 1)
    comments = pins.commented_versions(text)
    is_template = re.search(r"(?<!\$)\{\{|\{%", text)
    documents = _documents(text) if must_parse and not is_template else _leniently(text)
    uses: list[Use] = []
    variables: list[Use] = []
    for document in documents:
        uses += galaxy.uses(document, comments)
        kind, name = _text(document, "kind"), _text(document, "metadata", "name")
        places = _mappings(document, ())
        for route, mapping in islice(places, _MOST_VALUES):
            if mapping:
                user = "/".join(filter(None, (kind, name, *(key for key in route if key not in _FILLERS))))
                found = (
                    *_images(route, mapping),
                    *_charts(route, mapping),
                    *_sources(route, mapping, comments),
                    *_tools(route, mapping),
                )
                uses += [(user, package) for package in found]
                variables += [(user, package) for package in _variables(route, mapping)]
        if next(places, None):
            raise FormatError(f"with its aliases expanded, it holds more than {_MOST_VALUES:,} values")
    noted = list(pins.annotated(text, uses))
    versions = {package.version for _, package in noted}
    return [*uses, *noted, *(use for use in variables if use[1].version not in versions)]


def _documents(text: str) -> list[Any]:
    """Most templates parse once their own syntax is out of the way."""
    try:
        return plain_yaml.documents(text)
    except FormatError:
        return plain_yaml.documents(_filled(text))


def _leniently(text: str) -> list[Any]:
    """Of what doesn't parse, the lines that pin something."""
    try:
        return _documents(text)
    except FormatError:
        lines = _PINNING_LINE.findall(_filled(text))
        return [{key: value} if key in ("image", "uses") else {"image": {key: value}} for key, value in lines]


def _filled(text: str) -> str:
    return _TEMPLATE.sub(_BLANK, _TEMPLATE_LINE.sub("", text))


def _mappings(value: Any, route: _Route) -> Iterator[tuple[_Route, Mapping[str, Any]]]:
    """One for every value, to count them. An item of a list goes by its name, as its index may shift."""
    if isinstance(value, str) and "\n" in value and _EMBEDDED.search(value):  # such as a chart's values
        value = _leniently(value)
    mapping = _merged(value, [0]) if isinstance(value, dict) else {}
    yield route, mapping
    for key, child in mapping.items():
        if route or not key.startswith("x-"):  # Compose's own anchors count where they are used
            yield from _mappings(child, (*route, key))
    for item in value if isinstance(value, list) else ():
        name = "" if route[-1:] == ("steps",) else _text(item, "alias") or _text(item, "name")
        yield from _mappings(item, (*route, name if re.fullmatch(r"[\w.-]{1,63}", name) else ""))


def _merged(mapping: dict[str, Any], count: list[int]) -> dict[str, Any]:
    if "<<" not in mapping:
        return mapping
    merged = {key: value for key, value in mapping.items() if key != "<<"}
    for other in mapping["<<"] if isinstance(mapping["<<"], list) else [mapping["<<"]]:
        count[0] += 1
        if count[0] > 100:
            raise FormatError("a mapping merges more than 100 others")
        merged = (_merged(other, count) if isinstance(other, dict) else {}) | merged
    return merged


def _text(value: Any, *keys: str) -> str:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return _TEMPLATE.sub(_BLANK, value) if isinstance(value, str) and value not in ("null", "~") else ""


def _first(mapping: Mapping[str, Any], *keys: str) -> str:
    return next(filter(None, (_text(mapping, key) for key in keys if key in mapping)), "")


def _images(route: _Route, mapping: Mapping[str, Any]) -> Iterator[Package]:
    parent, key = ("", "", *route)[-2:]
    tag, digest = _first(mapping, "newTag", "tag", "imageTag", "image_tag"), _first(mapping, "digest", "sha")
    name = _first(mapping, "newName", "repository", "image", "repo")
    is_image = parent == "images" or key == "images" or bool(_IMAGE_KEY.search(key))
    if is_image:  # Helm's values and kustomize's `images` spell it in parts
        name, tag = name or _text(mapping, "name"), tag or _text(mapping, "version")
    is_whole = ":" in name.rpartition("/")[2]
    if (tag or digest) and (is_image or ("/" in name and "://" not in name) or "imageTag" in mapping):
        # With no name, it sets the tag of an image that its chart names.
        name = (
            name.rpartition(":")[0] if is_whole and tag else name or ".".join(filter(None, route)) or "image"
        )
        registry = _text(mapping, "registry")
        digest = f"@sha256:{digest.rpartition(':')[2]}" if digest and "@" not in tag else ""
        yield from pins.image(f"{registry and registry + '/'}{name}{tag and ':' + tag}{digest}")
        return
    if is_image and is_whole and "image" not in mapping:
        yield from pins.image(name)
        return
    is_container = parent in _CONTAINERS or (parent == "services" and len(route) == 2)
    for key, value in mapping.items():
        if isinstance(value, str) and (_IMAGE_KEY.search(key) or _HOSTED_IMAGE.fullmatch(value)):
            is_certain = is_container and key == "image" and not value.endswith((".png", ".jpg", ".svg"))
            yield from pins.image(_text(value), is_certain=is_certain)


def _charts(route: _Route, mapping: Mapping[str, Any]) -> Iterator[Package]:
    """Of Helm, Flux, Argo CD, helmfile, k3s, kustomize and Ansible's module."""
    name, version = (
        _first(mapping, "chart", "chart_ref"),
        _first(mapping, "version", "targetRevision", "chart_version"),
    )
    address = _first(mapping, "repository", "repo", "repoURL", "chart_repo_url")
    if route[:-1] in (("dependencies",), ("helmCharts",)):
        name = _text(mapping, "name")
    for package in pins.pinned(name.removeprefix("oci://"), version) if version else ():
        yield sources.from_registry(package, address or _text(mapping, "sourceRef", "name"))


def _variables(route: _Route, mapping: Mapping[str, Any]) -> Iterator[Package]:
    """Ansible's, of a play, a task, or an inventory's group or host."""
    for key in mapping if route[-1:] == ("vars",) or route[-2:-1] == ("hosts",) else ():
        if re.fullmatch(pins.VARIABLE, key) and re.fullmatch(pins.VERSION, _text(mapping, key)):
            yield from pins.pinned(key, _text(mapping, key))


def _tools(route: _Route, mapping: Mapping[str, Any]) -> Iterator[Package]:
    """A workflow's runner and what its actions install; the release of the program that a chart deploys."""
    if runner := re.fullmatch(r"(ubuntu|macos|windows)-(\d.*)", _text(mapping, "runs-on")):
        yield from pins.pinned(runner[1], runner[2])
    inputs = mapping.get("with")
    for key in inputs if isinstance(inputs, dict) else ():
        if (tool := re.fullmatch(r"(?:(.+)[-_])?version", key)) and re.match(r"v?\d", _text(inputs, key)):
            yield from pins.pinned(
                tool[1] or f"{_text(mapping, 'uses').partition('@')[0]}/version", _text(inputs, key)
            )
    if not route and "name" in mapping and _text(mapping, "appVersion"):
        yield from pins.pinned(_text(mapping, "name"), _text(mapping, "appVersion"))


def _sources(route: _Route, mapping: Mapping[str, Any], comments: Mapping[str, str]) -> Iterator[Package]:
    """Actions, and what Flux, Argo CD, kustomize and Ansible's tasks fetch."""
    uses, url, ref = _text(mapping, "uses"), _text(mapping, "url"), mapping.get("ref")
    if uses.startswith("docker://"):
        yield from pins.image(uses.removeprefix("docker://"))
    elif action := _ACTION.fullmatch(uses):
        yield from pins.at_revision(action[1].lower(), action[2], comments)
    if url and isinstance(ref, dict) and route == ("spec",):
        version, exact = _first(ref, "semver", "tag", "name", "branch"), _first(ref, "digest", "commit")
        for package in pins.repository(url, version or exact, comments):
            yield replace(package, commit=exact.rpartition(":")[2] or package.commit)
    for release in filter(None, (_DOWNLOAD.match(_text(mapping, key)) for key in ("url", "src", "deb"))):
        yield from pins.pinned(release[1], release[2])
    if "repoURL" in mapping and "chart" not in mapping:
        yield from pins.repository(_text(mapping, "repoURL"), _text(mapping, "targetRevision"), comments)
    for key in () if route else ("resources", "bases", "components"):
        for item in mapping[key] if isinstance(mapping.get(key), list) else ():
            yield from pins.remote(_text(item), comments)
