"""Plain file steps that follow one another, done with one look and one upload."""

from collections.abc import Sequence

from fleetdeploy.model import paths
from fleetdeploy.steps.inspection import inspect
from fleetdeploy.steps.placing import Placement
from fleetdeploy.steps.target import StepFailedError, Target
from fleetdeploy.steps.upload import upload
from fleetdeploy.steps.writes import Write, describe, pretend_written


def plan_together(steps: Sequence[tuple[Placement, Target]]) -> list[list[Write]]:
    """Each step's writes. It changes nothing, and raises StepFailedError if they must go one by one."""
    first, wanted = steps[0][1], [file.path for placement, _ in steps for file in placement.files]
    entries = inspect(first, wanted, for_writing=True)
    real = set(map(first.real, wanted))
    if len(real) < len(wanted) or any(above in real for path in real for above in paths.ancestors(path)):
        raise StepFailedError("one step depends on what another leaves")
    for _, target in steps:
        target.links, target.hard_linked, target.mounted = first.links, first.hard_linked, first.mounted
    return [placement.writes(target, entries, {}) for placement, target in steps]


def write_together(targets: Sequence[Target], planned: Sequence[Sequence[Write]]) -> None:
    """The files are put in order, so if it fails, no step is ahead of an earlier one."""
    writes = [write for each in planned for write in each]
    if not writes:
        return
    edits = iter(describe(targets[0], writes))
    sender = next(target for target, own in zip(targets, planned, strict=True) if own)
    upload(sender, [write.upload for write in writes])
    for target, own in zip(targets, planned, strict=True):
        for write in own:
            target.edits.append(next(edits))
            if target.dry_run:
                pretend_written(target, write)
