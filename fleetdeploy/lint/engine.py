"""One run of lint: all the rules, less what the inventory, comments and the baseline excuse."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from fleetdeploy.lint import suppressions
from fleetdeploy.lint.baseline import Baseline
from fleetdeploy.lint.custom_rules import custom_hits, rule_files
from fleetdeploy.lint.explanations import summaries
from fleetdeploy.lint.hits import Hit, Text, as_findings
from fleetdeploy.lint.scan import literal_hits
from fleetdeploy.masking import Redactor
from fleetdeploy.model.finding import Finding, LintResult

if TYPE_CHECKING:
    from fleetdeploy.lint.shipment import Shipment


@dataclass(frozen=True)
class Job:
    texts: Sequence[Text]  # the files to report on, and the steps' texts
    shipment: "Shipment | None" = None
    rule_folders: Sequence[Path] = ()
    baseline: Baseline | None = None
    is_partial: bool = False  # only some phases ship, so a comment may be for another


@dataclass
class Outcome:
    result: LintResult
    unfiltered: list[Finding] = field(default_factory=list)  # with those in the baseline
    fixable: list[Hit] = field(default_factory=list)


def run(job: Job) -> Outcome:
    files = list(dict.fromkeys(text.within or text for text in job.texts))
    inventory_text = job.shipment.inventory_text if job.shipment else None
    scanned = [text for text in job.texts if text is not inventory_text]
    result = LintResult(checked=len(files), summaries=summaries())
    own_rules = rule_files(job.rule_folders)
    hits = literal_hits(scanned)
    secrets = [hit for hit in hits if hit.kind == "secret"]
    if job.shipment:
        from fleetdeploy.lint.with_inventory import judged, not_covered

        hits = judged(job.shipment, hits)
        secrets += [hit for hit in hits if hit.kind == "secret"]
        result.not_covered += not_covered(job.shipment)
    hits = _within(hits, set(files)) + custom_hits(scanned, own_rules, result.not_covered)
    known_rules = None if own_rules else result.summaries
    hits = suppressions.apply(hits, files, known_rules, whole=() if job.is_partial else set(files))
    redactor = Redactor(known_values=job.shipment.fleet.secret_values if job.shipment else ())
    unfiltered = as_findings(hits, secrets, redactor)
    result.findings = job.baseline.new(unfiltered) if job.baseline else unfiltered
    result.baselined = len(unfiltered) - len(result.findings)
    fixable = [hit for hit in hits if hit.variable]
    result.fixable = len(set(as_findings(fixable, secrets, redactor)).intersection(result.findings))
    return Outcome(result, unfiltered, fixable)


def _within(hits: Sequence[Hit], files: Collection[Text]) -> list[Hit]:
    return [hit for hit in hits if (hit.text.within or hit.text) in files]
