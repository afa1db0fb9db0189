"""The kinds, by the key that names them in a check."""

from fleetdeploy.checks.absent import Absent
from fleetdeploy.checks.file import File
from fleetdeploy.checks.fresh import Fresh
from fleetdeploy.checks.job import Job
from fleetdeploy.checks.log import Log
from fleetdeploy.checks.run import Run
from fleetdeploy.checks.runs_per_day import RunsPerDay
from fleetdeploy.checks.service import Service
from fleetdeploy.formats.options import Options


class Kinds(Options):
    run: Run | None = None
    fresh: Fresh | None = None
    file: File | None = None
    service: Service | None = None
    log: Log | None = None
    job: Job | None = None
    runs_per_day: RunsPerDay | None = None
    absent: Absent | None = None
