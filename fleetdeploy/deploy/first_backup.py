"""What an agent saves before a run's first step."""

import contextlib

from fleetdeploy import shell
from fleetdeploy.capture.fleet import Member
from fleetdeploy.collectors.files import REAL_PATHS_FUNCTION, parse_real_paths
from fleetdeploy.deploy.work import AgentWork
from fleetdeploy.model import paths
from fleetdeploy.model.snapshot import CRONTAB, AgentState
from fleetdeploy.records.actors import ROOT, strongest
from fleetdeploy.records.backup import Backup
from fleetdeploy.records.first_look import FirstLookUpload
from fleetdeploy.records.log import RecordError
from fleetdeploy.records.run_record import RunRecord


def back_up(record: RunRecord, work: AgentWork, before: AgentState, upload: FirstLookUpload | None) -> None:
    """Also sends the `upload`. Raises RecordError."""
    member, footprints = work.member, work.footprints
    records, scope = (before.files.records, before.files.scope) if before.files else ({}, None)
    saves_all = any(each.runs_command for each in footprints)

    def real(path: str, *, follow: bool = False) -> str:
        return scope.real_path(paths.key_of(path, member.home), follow=follow) if scope else path

    entries = [
        real(path, follow=each.follows_links and path in each.files)
        for each in footprints
        for path in [*each.files, *each.others]
        if saves_all
        or path not in each.files
        or records.get(paths.key_of(path, member.home), [{}])[0].get("digest")
        != member.redactor.digest(each.files[path])
    ]
    trees = [real(path) for each in footprints for path in each.trees]
    users = [member.link.acting_as(ready.sudo).sudo for ready in work.steps + work.after_success]
    # What `backup` lists is there for commands to change.
    commanding = [user for user, each in zip(users, footprints, strict=True) if each.runs_command]
    lister = strongest([member.link.sudo, *commanding])
    listed = _followed(member, [*work.backup, *filter(None, [member.crontab_file])], lister)
    sudo = dict.fromkeys(listed, lister)
    for user, each in zip(users, footprints, strict=True):
        for path in (real(path, follow=each.follows_links and path in each.files) for path in each.paths):
            sudo[path] = strongest([user, sudo.get(path, ""), ROOT if lister == ROOT else ""])
    backup = Backup(record, member.redactor, upload)
    if member.crontab_file:
        record.journal.put("crontab", listed[-1])
        entries.append(listed.pop())
    elif ("cron", CRONTAB) in before.sections:
        entries.append(CRONTAB)
    else:  # it is not watched, or there may be no cron at all
        with contextlib.suppress(RecordError):
            backup.save([CRONTAB])
    backup.save(entries, [*trees, *listed], sudo)
    if upload and upload.is_due:
        upload.send()


def _followed(member: Member, written: list[str], sudo: str) -> list[str]:
    if not written:
        return []
    asked = shell.words({*written, *(folder for path in written for folder in paths.ancestors(path))})
    frames = member.link.acting_as(sudo).ask(f"{REAL_PATHS_FUNCTION}fd_frame real fd_real {asked}")
    if frames.problem:
        raise RecordError(frames.problem, is_out_of_sight=True)
    links = parse_real_paths(frames["real"].text)
    return [links.get(path) or paths.through_links(path, links) for path in written]
