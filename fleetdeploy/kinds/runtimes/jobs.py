"""A runtime's job as a record, in which a prompt is only a length and a keyed digest."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import field
from datetime import UTC, datetime
from typing import Any

from fleetdeploy.frozen import mutable
from fleetdeploy.kinds import last_runs
from fleetdeploy.kinds.cron.job_copies import copy_name
from fleetdeploy.kinds.runtimes.probe import Probe
from fleetdeploy.masking import Redactor
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex

_CUT_AT = (49, 50)  # Hermes names a job by the first 50 characters of its prompt, less a final space
_SHORTEST_QUOTE, _MOST_WORDS_IN_A_NAME = 20, 7
_SHORTEST_LINE = 12  # of a prompt, to be masked in a command's output
# The errors of a delivery that don't pass by themselves.
_LASTING = regex(r"(?i)(?:chat|channel|user)[ _]not[ _]found|unknown channel|forbidden|unauthorized")


@mutable
class Job:
    id: str
    name: str
    prompt: str
    enabled: bool
    shown: dict[str, Any] = field(default_factory=dict)
    hidden: dict[str, Any] = field(default_factory=dict)  # only that these changed is told
    aside: dict[str, Any] = field(default_factory=dict)  # never a change
    failures: tuple[float | None, object] = (None, None)  # how many in a row, and when it last ran
    delivery_error: str = ""  # of its last run; it is never stored
    problem: str | None = None
    is_named_by_runtime: bool = False
    entry: dict[str, Any] | None = (
        None  # as its store has it: {"job": ...} of a file, {"row": ...} of a table
    )

    def stop(self, problem: str) -> None:
        if self.enabled:
            self.enabled, self.problem = False, problem


def records_of(jobs: Iterable[Job], redactor: Redactor, texts: dict[str, str]) -> dict[str, list[Fields]]:
    """It also fills in `texts`."""
    records: dict[str, list[Fields]] = defaultdict(list)
    for job in jobs:
        lines = job.prompt.splitlines()
        redactor.learn(private=(line for line in lines if len(line.strip()) >= _SHORTEST_LINE))
        is_named = job.is_named_by_runtime or (bool(job.name) and not _may_be_prompt(job.name, job.prompt))
        definition = _filled({**job.shown, "name": job.name, "prompt": job.prompt, **job.hidden})
        fields = {name: _masked(value, redactor) for name, value in _filled(job.shown).items()}
        fields |= {"enabled": "enabled" if job.enabled else "disabled"}
        fields |= _filled({"problem": job.problem and redactor.mask(job.problem)})
        fields |= {"prompt_length": len(job.prompt)} if job.prompt else {}
        fields |= {f"_{name}": value for name, value in _filled(job.aside).items()}
        fields |= _last_run(job)
        fields |= {"_id": redactor.mask(job.id), "_named": is_named}
        fields["_parts"] = {
            redactor.mask(name): _part_digest(name, value, redactor) for name, value in definition.items()
        }
        records[redactor.mask(job.name if is_named else f"job {job.id}")].append(fields)
        if job.entry:
            texts[copy_name("", fields, redactor)] = json.dumps(job.entry)
    return dict(sorted(records.items()))


def _last_run(job: Job) -> Fields:
    """A run whose answer reached nobody has failed, though its runtime calls it `ok`."""
    if _LASTING.search(job.delivery_error):
        return {last_runs.LAST_RUN: last_runs.FAILED}
    return last_runs.of_a_runtimes(
        "error" if job.delivery_error else job.aside.get("last_status"), *job.failures
    )


def _part_digest(name: str, value: Any, redactor: Redactor) -> str:
    return redactor.digest(json.dumps([name, value], sort_keys=True))


def name_digest(name: str, redactor: Redactor) -> str:
    """As a record's `_parts` has it."""
    return _part_digest("name", name, redactor)


def _may_be_prompt(name: str, prompt: str) -> bool:
    """A job that was given no name goes by the start of its prompt, and still does once that is replaced."""
    start, whole = " ".join(name.rstrip(".…").split()), " ".join(prompt.split())
    is_quote = start == whole.rstrip(".…") or (len(start) >= _SHORTEST_QUOTE and start in whole)
    is_prose = len(name.split()) > _MOST_WORDS_IN_A_NAME or bool(re.search(r"\n|\s.*[.…?!]$", name))
    return is_quote or is_prose or len(name) in _CUT_AT


def _filled(values: dict[str, Any]) -> dict[str, Any]:
    """A newer format may spell out what an older one left out."""
    cleaned = {name: _filled(value) if isinstance(value, dict) else value for name, value in values.items()}
    return {name: value for name, value in cleaned.items() if value not in (None, "", [], {})}


def _masked(value: Any, redactor: Redactor) -> Any:
    if isinstance(value, list):
        return [_masked(item, redactor) for item in value]
    return redactor.mask(value) if isinstance(value, str) else value


def number(value: object) -> float | None:
    """A count or a time that is above zero and within reason."""
    return (
        value if isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < 1e14 else None
    )


def seconds(value: object, per_unit: float) -> float | None:
    count = number(value)
    length = None if count is None else round(count * per_unit, 3)
    return int(length) if length and length == int(length) else length


def instant(value: object) -> datetime | None:
    """From ISO text, in UTC unless it says otherwise, or from epoch milliseconds."""
    try:
        if milliseconds := number(value):
            return datetime.fromtimestamp(milliseconds / 1000, UTC)
        time = datetime.fromisoformat(str(value))
        return time if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None


def read_job_file(probe: Probe, path: str) -> list[dict[str, Any]] | None:
    """The jobs as they are written, or None if there is no such file."""
    if (tree := probe.tree(path)) is None:
        return None
    jobs = tree.get("jobs", None if tree else []) if isinstance(tree, dict) else tree
    if not (isinstance(jobs, list) and all(isinstance(job, dict) for job in jobs)):
        raise probe.failure(path, "it holds no list of jobs")
    return jobs
