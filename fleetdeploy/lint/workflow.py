"""`lint` and a phase's gate: all the rules, less what the inventory, comments and the baseline excuse."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fleetdeploy.errors import InputError, Problem
from fleetdeploy.lint import suppressions
from fleetdeploy.lint.baseline import DEFAULT_NAME, LintBaseline
from fleetdeploy.lint.cleared import remembered_hits
from fleetdeploy.lint.excuses import with_ansibles_names, without_excused
from fleetdeploy.lint.hits import Hit, Text, as_findings
from fleetdeploy.lint.inventories import find_inventory, is_inventory
from fleetdeploy.lint.large import boil_down
from fleetdeploy.lint.places import BINARY, PROSE
from fleetdeploy.lint.rules import custom_hits, needs_inventory, rule_files, summaries
from fleetdeploy.lint.sources import read_paths
from fleetdeploy.masking import Redactor
from fleetdeploy.model.finding import Finding, LintResult
from fleetdeploy.model.progress import timed
from fleetdeploy.snapshot.workspace import Workspace
from fleetdeploy.store.store import Store
from fleetdeploy.text import joined

if TYPE_CHECKING:
    from fleetdeploy.inventory.inventory import Inventory, Phase
    from fleetdeploy.lint.rendered import RenderedFiles


@dataclass(frozen=True)
class LintRequest:
    paths: Sequence[Path] = ()
    rule_folders: Sequence[Path] = ()
    baseline: Path | None = None
    write_baseline: bool = False
    fix: bool = False
    diff: bool = False


@dataclass(frozen=True)
class LintJob:
    texts: Sequence[Text]  # the files to report on, and the steps' texts
    rendered: "RenderedFiles | None" = None
    rule_folders: Sequence[Path] = ()
    baseline: LintBaseline | None = None
    is_partial: bool = False  # only some phases ship, so a comment may be for another


@dataclass
class LintOutcome:
    result: LintResult
    unfiltered: list[Finding]  # with those in the baseline
    hits: list[Hit]  # those behind the findings


def lint(workspace: Workspace, options: LintRequest) -> LintResult:
    if options.write_baseline and (options.fix or options.diff):
        what = "--write-baseline doesn't go with --fix or --diff"
        raise InputError(Problem(what, hint="run one after the other"))
    notes: list[str] = []
    inventory = workspace.named_inventory or find_inventory(options.paths or [Path()], notes)
    if not (
        workspace.named_inventory or (inventory and Path.cwd().is_relative_to(inventory.parent.resolve()))
    ):
        options = replace(options, paths=options.paths or [Path()])
    workspace = replace(workspace, named_inventory=inventory)
    job = _job(workspace, options)
    outcome = run(job)
    result = outcome.result
    if options.write_baseline and job.baseline:
        job.baseline.write(outcome.unfiltered, {text.source.path for text in job.texts})
        result.findings = job.baseline.new(outcome.unfiltered)
        result.baselined = len(outcome.unfiltered) - len(result.findings)
    elif options.fix or options.diff:
        result = _fixed(workspace, options, job, outcome)
    else:
        _mark_fixable(job, outcome)
    result.findings = with_ansibles_names(result.findings, job.texts)
    result.not_covered += [*notes, *_skipped(options.paths, job)]
    return result


def _skipped(named: Sequence[Path], job: LintJob) -> Iterator[str]:
    """Each named file that was not checked in full, and a named folder in which none was."""
    places = {os.path.realpath(text.source.path): text.place for text in job.texts}
    by_reason = defaultdict(list)
    for path in named:
        real = os.path.realpath(path)
        if path.is_dir():
            inside = [place for file, place in places.items() if file.startswith(real + os.sep)]
            reason = "only secrets count in its files" if inside and all(inside) else ""
        elif real in places:
            reason = f"only secrets count in {place.name}" if (place := places[real]) else ""
        else:
            reason = (
                "lint reads no image, archive, program or other inventory, nor its own rules and baseline"
            )
        if reason and path.exists():
            by_reason[reason].append(os.path.relpath(path))
    return (f"{joined(paths)}, as {reason}" for reason, paths in by_reason.items())


def _mark_fixable(job: LintJob, outcome: LintOutcome) -> None:
    """Tries the fix in memory, so that it is suggested only if it would work."""
    if job.rendered and any(hit.variable or hit.kind for hit in outcome.hits):
        from fleetdeploy.lint.fixing import Fixer

        mended = {_place(hit.in_file()) for hit in Fixer(job.rendered, outcome.hits).mended}
        outcome.result.findings = [
            replace(each, is_fixable=(each.path, each.line, each.column, each.rule) in mended)
            for each in outcome.result.findings
        ]


@timed("lint")
def gate(workspace: Workspace, phases: Sequence["Phase"]) -> LintResult:
    """What fails to render for an agent that this run leaves out doesn't stop it."""
    job = _job(workspace, LintRequest(), phases)
    outcome = run(job, workspace.store)
    _mark_fixable(job, outcome)
    result = outcome.result
    result.findings = [finding for finding in result.findings if finding.rule != "render-error"]
    result.not_covered = _beyond_own_rules(job)
    return result


@timed("lint")
def check_draft(rendered: "RenderedFiles", texts: Sequence[Text]) -> list[Finding]:
    """Of texts that are not written yet."""
    folders, baseline = _rules_and_baseline(rendered.fleet.inventory, LintRequest())
    return run(LintJob(texts, rendered, folders, baseline, is_partial=True)).result.findings


def _job(workspace: Workspace, options: LintRequest, phases: Sequence["Phase"] | None = None) -> LintJob:
    if phases is None and workspace.named_inventory is None:
        baseline = _baseline(options, Path(DEFAULT_NAME))
        sources = read_paths(options.paths, leaving=[baseline.path, *options.rule_folders])
        texts = [Text.found(source) for source in sources if not is_inventory(source)]
        return LintJob(texts, None, options.rule_folders, baseline)
    from fleetdeploy.lint.rendered import RenderedFiles, all_shipped, among

    inventory = workspace.view.inventory
    folders, baseline = _rules_and_baseline(inventory, options)
    agents = [agent.name for agent in workspace.view.limited(workspace.limit if phases is None else ())]
    shipping = list(inventory.phases.values()) if phases is None else phases
    rendered = RenderedFiles(workspace.view, shipping, agents)
    texts = all_shipped(rendered)
    if options.paths:
        sources = read_paths(options.paths, [baseline.path, *folders], {*rendered.files, *rendered.binaries})
        texts = among(rendered, sources, options.paths)
    return LintJob(texts, rendered, folders, baseline, is_partial=phases is not None or bool(workspace.limit))


def _rules_and_baseline(inventory: "Inventory", options: LintRequest) -> tuple[list[Path], LintBaseline]:
    settings = inventory.options.lint
    folders = [*(inventory.folder / folder for folder in settings.rules), *options.rule_folders]
    return folders, _baseline(options, inventory.folder / (settings.baseline or DEFAULT_NAME))


def _baseline(options: LintRequest, default: Path) -> LintBaseline:
    if options.baseline and not options.baseline.exists() and not options.write_baseline:
        hint = "make it with --write-baseline"
        raise InputError(Problem("there is no such baseline", str(options.baseline), hint))
    return LintBaseline(options.baseline or default)


def _fixed(workspace: Workspace, options: LintRequest, job: LintJob, outcome: LintOutcome) -> LintResult:
    if job.rendered is None:
        outcome.result.not_covered.append("--fix, as only an inventory says which variable holds a literal")
        return outcome.result
    from fleetdeploy.lint.fixing import Fixer

    if workspace.limit:
        raise InputError(Problem("a fix must hold for every agent", "--limit", "leave it out"))
    fixer = Fixer(job.rendered, outcome.hits)
    result = outcome.result
    if not options.diff and any(fix.possible for fix in fixer.fixes):
        fixer.write()
        paths = [path if path.exists() else path.with_name(f"{path.name}.j2") for path in options.paths]
        # A new workspace reads the files afresh.
        result = run(_job(replace(workspace), replace(options, paths=paths))).result
    result.fixes = fixer.fixes
    return result


def run(job: LintJob, store: Store | None = None) -> LintOutcome:
    files = list(dict.fromkeys(text.within or text for text in job.texts))
    inventory_text = job.rendered.inventory_text if job.rendered else None
    scanned = [text for text in job.texts if text is not inventory_text]
    result = LintResult(checked=len(files), summaries=summaries())
    own_rules = rule_files(job.rule_folders)
    if job.rendered:
        from fleetdeploy.lint.checks.registry import judged, not_covered, sought, start_checks

        for text in (text for text in scanned if text in job.rendered.large):
            boil_down(text, job.rendered.large[text], sought(job.rendered), store)
        checked = start_checks(job.rendered)
    hits = remembered_hits(scanned, store)
    secrets = [hit for hit in hits if hit.kind == "secret"]
    if job.rendered:
        hits = judged(job.rendered, hits, checked.result())
        secrets += [hit for hit in hits if hit.kind == "secret"]
        result.not_covered += [*not_covered(job.rendered), *_beyond_own_rules(job)]
    reported = set(files)
    hits = [hit for hit in hits if (hit.text.within or hit.text) in reported]
    hits += custom_hits(
        [text for text in scanned if text.place not in (PROSE, BINARY)], own_rules, result.not_covered
    )
    known_rules = None if own_rules else result.summaries
    shipped = {inventory_text, *(each.text for each in job.rendered.everything)} if job.rendered else set()

    def was_run(text: Text, rule: str) -> bool:
        return not job.is_partial and (text in shipped or not needs_inventory(rule))

    # In this order, so that a comment on what is now excused is not called unused.
    hits = without_excused(suppressions.apply(hits, files, known_rules, was_run))
    redactor = job.rendered.redactor if job.rendered else Redactor()
    unfiltered = as_findings(hits, secrets, redactor)
    result.findings = job.baseline.new(unfiltered) if job.baseline else unfiltered
    result.baselined = len(unfiltered) - len(result.findings)
    open_places = {(finding.path, finding.line, finding.column, finding.rule) for finding in result.findings}
    open_hits = [hit for hit in hits if _place(hit.in_file()) in open_places]
    return LintOutcome(result, unfiltered, open_hits)


def _beyond_own_rules(job: LintJob) -> list[str]:
    """They may parse a file, so it can't come to them in pieces."""
    large = [text.source.path for text in job.texts if text.head is not None and not text.place]
    is_cut = large and job.rule_folders
    return [f"your own rules read only the start of {joined(large, 5)}"] if is_cut else []


def _place(hit: Hit) -> tuple[str, int, int, str]:
    return hit.text.source.path, *hit.text.position_in_file(hit.start), hit.rule
