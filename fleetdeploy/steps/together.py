"""Plain file steps that follow one another, done with one look and one upload."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from fleetdeploy.collectors.listing import Entry
from fleetdeploy.model import paths
from fleetdeploy.steps.inspection import inspect
from fleetdeploy.steps.placing import Placement
from fleetdeploy.steps.target import StepFailedError, Target
from fleetdeploy.steps.upload import upload
from fleetdeploy.steps.writes import File, Write, describe, pretend_written


def plan_together(steps: Sequence[tuple[Placement, Target]], *, is_as_before: bool) -> list[list[Write]]:
    """Each step's writes. It changes nothing, and raises StepFailedError if they must go one by one.

    If the agent `is_as_before`, the run's first snapshot may stand in for a look.
    """
    first, files = steps[0][1], [file for placement, _ in steps for file in placement.files]
    wanted = [file.path for file in files]
    entries = (_as_before(first, files) if is_as_before else None) or inspect(first, wanted)
    real = {paths.through_links(path, first.links) for path in wanted}
    if len(real) < len(wanted) or any(above in real for path in real for above in paths.ancestors(path)):
        raise StepFailedError("one step depends on what another leaves")
    for _, target in steps:
        target.links = first.links
    return [placement.writes(target, entries, {}) for placement, target in steps]


def _as_before(target: Target, files: Sequence[File]) -> dict[str, Entry] | None:
    """None unless the snapshot read each of them as a plain file."""
    section, entries = target.before.files, {}
    if not (section and section.scope):
        return None
    for file in files:
        (fields,) = section.records.get(target.key(file.path), [{}])
        if (
            fields.get("type") != "file"
            or "digest" not in fields
            or not section.scope.names(target.key(file.path))
        ):
            return None
        # A snapshot's digests are keyed, but all that matters is whether the content is the same.
        sha256 = file.sha256 if fields["digest"] == target.redactor.digest(file.sha256) else "another"
        told = (fields[name] for name in ("type", "mode", "size", "uid", "gid", "owner", "group"))
        entries[file.path] = replace(Entry(*told), sha256=sha256)
    folders = {posixpath.dirname(file.path) for file in files}
    target.links |= {folder: to for folder, to in section.scope.links.items() if folder in folders}
    return entries


def write_together(targets: Sequence[Target], planned: Sequence[Sequence[Write]]) -> None:
    """The files are renamed in order, so if it fails, no step is ahead of an earlier one."""
    writes = [write for each in planned for write in each]
    if not writes:
        return
    edits = iter(describe(targets[0], writes))
    sender = next(target for target, own in zip(targets, planned, strict=True) if own)
    upload(sender, [write.upload for write in writes], None)
    for target, own in zip(targets, planned, strict=True):
        for write in own:
            target.edits.append(next(edits))
            if target.dry_run:
                pretend_written(target, write)
