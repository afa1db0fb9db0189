"""Runs a user's command while the connection waits for it, and tells what became of one."""

from fleetdeploy import shell
from fleetdeploy.remote import commands
from fleetdeploy.remote.commands import Finished, ShellCommand
from fleetdeploy.remote.connection import Connection
from fleetdeploy.remote.frames import Frames
from fleetdeploy.steps.target import StepFailedError, StepUnknownError, StoppedPartwayError


def run_command(machine: Connection, command: ShellCommand, *, is_step: bool = False) -> Finished:
    """Raises StepFailedError if it could not be started, and StepUnknownError if we lost sight of it."""
    call = shell.call("fd_run_attached", str(commands.KEPT_OUTPUT_BYTES), *command.arguments(machine.home))
    call = call if is_step else shell.call("fd_pass_on_term") + call
    frames = machine.run_script(commands.FUNCTIONS + call, wait=command.seconds)
    if "refused" not in frames and not ("ended" in frames and "output" in frames):
        raise lost_sight(machine, frames, frames["started"].text)
    return finished(frames)


def finished(frames: Frames) -> Finished:
    if "refused" in frames:
        raise StepFailedError(f"not started: {frames['refused'].text.strip()}")
    if result := commands.parse_finished(frames["ended"].text, frames["output"]):
        return result
    raise StepUnknownError("the command's exit status can't be read")


def lost_sight(machine: Connection, frames: Frames, process_ids: str) -> StepUnknownError:
    """Of a command whose end was not seen. After Ctrl-C it is stopped, by the ids that it told."""
    stopping = frames.is_interrupted and commands.stop_script(process_ids)
    if stopping and not machine.run_script(stopping, cleanup=True).problem:
        return StoppedPartwayError("interrupted; the command was stopped partway")
    return StepUnknownError(f"{frames.problem}; the command may have run, or may still be running")
