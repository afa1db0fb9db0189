"""`hermes cron`. It exits 0 even when it refuses."""

import json
import re
from collections.abc import Sequence
from typing import Any

from fleetdeploy import shell
from fleetdeploy.formats.configs.tree import table, words
from fleetdeploy.kinds.runtimes import hermes
from fleetdeploy.kinds.runtimes.jobs import Job
from fleetdeploy.model.declared import Rule
from fleetdeploy.model.patterns import escape_path
from fleetdeploy.steps.job import JobStep
from fleetdeploy.steps.remove import take_away
from fleetdeploy.steps.schedulers.base import Scheduler, StoredJob

_DEFAULTS = ("model_snapshot", "provider_snapshot")  # that a job was made under, and is then held to
_FOLLOWING = "follows the default model"


class Hermes(Scheduler):
    RUNTIME = "hermes"

    def parsed(self, entry: dict[str, Any]) -> tuple[Job, dict[str, Any]]:
        return hermes.job_alone(table(entry, "job")), table(entry, "job")

    def differences(self, step: JobStep, stored: StoredJob) -> list[str]:
        found = super().differences(step, stored)
        found += ["deliver"] * (step.deliver not in (None, ",".join(words(stored.written, "deliver"))))
        is_stopped = stored.record.get("problem") or self._plans_another_default()
        return found + [_FOLLOWING] * bool(is_stopped and _is_held(stored))

    def _plans_another_default(self) -> bool:
        """An earlier step of a plan has not written the config, as it will have in the run."""
        target, config = self.target, f"{self.profile.home}/config.yaml"
        if not (target.dry_run and config in target.dry_run_state.contents):
            return False
        return any(each.key.startswith(f"{target.key(config)}:model") for each in target.promised)

    def side_effects(self) -> list[Rule]:
        """At its first use of a profile, it makes its folders, private ones, and a SOUL.md."""
        home, reason = escape_path(self.profile.home), "Hermes set up its home"
        private = {"type": ["directory"], "mode": ["0700"]}
        return [
            Rule("file", ("added", "changed"), home, to=private, reason=reason, loss=False),
            Rule("file", ("added",), f"{home}/SOUL.md", reason=reason),
        ]

    def add(self, step: JobStep) -> str:
        options = [f"--name={step.name}", *([f"--deliver={step.deliver}"] if step.deliver else [])]
        return self.run(self._cron("create", *options, "--", step.schedule or "", step.prompt or ""))

    def settle(self, step: JobStep, stored: StoredJob) -> None:
        if _is_held(stored):
            self.run(_updating(stored, dict.fromkeys(_DEFAULTS)))

    def change(self, step: JobStep, stored: StoredJob, differences: Sequence[str]) -> str:
        names, job_id = (
            [n for n in ("name", "schedule", "prompt", "deliver") if n in differences],
            stored.job.id,
        )
        script = self._cron("edit", *(f"--{n}={getattr(step, n)}" for n in names), job_id) if names else ""
        if "model" in differences:  # up to 0.19, the command has no such option
            pinning = self._cron("edit", f"--model={step.model}", job_id).strip()
            script += f"{pinning} 2>/dev/null || {_updating(stored, {'model': step.model})}"
        if _FOLLOWING in differences or ("model" in differences and not stored.job.shown["model"]):
            script += _updating(stored, dict.fromkeys(_DEFAULTS))
        # A new schedule switches on a job that has ended.
        if "enabled" in differences or (names and not step.enabled):
            script += self._cron("resume" if step.enabled else "pause", job_id)
        return self.run(script)

    def remove(self, stored: StoredJob) -> str:
        """Hermes deletes the job's past output with it, so that is saved first."""
        output = f"{self.profile.home}/cron/output/{stored.job.id}"
        if re.fullmatch(r"[\w-]+", stored.job.id) and self.target.inspect([output]):
            take_away(self.target, [output])
        return self.run(self._cron("remove", stored.job.id))

    def _cron(self, *arguments: str) -> str:
        """Unless told, it takes the profile that was last made the active one."""
        return shell.call("fd_runtime", "-p", self.profile.name, "cron", *arguments)


def _is_held(stored: StoredJob) -> bool:
    return any(stored.written.get(name) for name in _DEFAULTS)


def _updating(stored: StoredJob, fields: dict[str, Any]) -> str:
    return shell.call("fd_hermes_update", stored.job.id, json.dumps(fields))
