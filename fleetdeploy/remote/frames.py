"""The script that we send to an agent, and its framed reply.

    MARK NAME\\0 output \\nMARK STATUS\\n errors \\nMARK end\\n

The mark is random for each script, so neither login noise nor a file's content can pose as a frame.
"""

import re
import secrets
from collections.abc import Sequence
from dataclasses import field, replace

from fleetdeploy import shell
from fleetdeploy.frozen import frozen
from fleetdeploy.model.stream import Data
from fleetdeploy.remote.transport import SHARED_SHELL
from fleetdeploy.text import from_bytes, to_bytes

_DECLINED = 98  # the status of `fd_login_only`
_PRELUDE = shell.source("remote/frames.sh")
_LAST_FRAME = "finished"
_END = "end of part "


@frozen
class Frame:
    output: bytes
    errors: str
    status: int
    is_the_logins: bool = False  # though its script was run through sudo

    @property
    def text(self) -> str:
        return from_bytes(self.output)

    @property
    def failure(self) -> str:
        """Why the command failed, in one line."""
        lines = [line.strip() for line in self.errors.splitlines() if line.strip()]
        return "; ".join(lines[:3])[:500] or f"exit status {self.status}"


@frozen
class Frames:
    """The frames that arrived whole. If the script was not seen to finish, `problem` says why."""

    by_name: dict[str, Frame] = field(default_factory=dict)
    problem: str | None = None
    is_interrupted: bool = False  # it was not seen to finish, and we have been told to stop

    def __getitem__(self, name: str) -> Frame:
        return self.by_name.get(name) or Frame(b"", self.problem or "the agent did not answer this", -1)

    def __contains__(self, name: str) -> bool:
        return name in self.by_name

    @property
    def for_the_login(self) -> list[str]:
        return [name for name, frame in self.by_name.items() if frame.status == _DECLINED]

    def end_after(self, name: str) -> list[str]:
        """The frame that closes the part of the script which holds this one, if it has parts."""
        names = list(self.by_name)
        return [each for each in names[names.index(name) :] if each.startswith(_END)][:1]

    def part(self, number: int) -> "Frames | None":
        """Its frames, if it was seen to run to its end."""
        names, last = list(self.by_name), f"{_END}{number}"
        if last not in self:
            return None
        end = names.index(last)
        start = max((at + 1 for at, each in enumerate(names[:end]) if each.startswith(_END)), default=0)
        return replace(self, by_name={name: self.by_name[name] for name in names[start:end]})

    def take_output(self, name: str) -> bytes:
        """Leaves the frame without it, so that a huge one is freed as soon as it is parsed."""
        frame = self[name]
        self.by_name[name] = replace(frame, output=b"")
        return frame.output

    def starting(self, prefix: str) -> dict[str, Frame]:
        return {name[len(prefix) :]: frame for name, frame in self.by_name.items() if name.startswith(prefix)}


def in_parts(fragments: Sequence[str]) -> str:
    """None runs unless one of its frames is wanted. All but the last, which can harm none, get a subshell."""
    parts = []
    for number, code in enumerate(fragments):
        opening, closing = "{}" if number == len(fragments) - 1 else "()"
        parts.append(f"! fd_wanted '{_END}{number}' || {opening} {code}\nfd_tell '{_END}{number}'\n{closing}")
    return "\n".join(parts)


class Script:
    """Shell code that reports through `fd_frame NAME COMMAND...`."""

    def __init__(
        self,
        body: str,
        payload: Data = b"",
        *,
        before: str = "",
        only: Sequence[str] = (),
        shares_shell: bool = False,
    ) -> None:
        """`before` sets up the environment. With `only`, no other frame's command is run.

        One that `shares_shell` runs none of the user's code, and leaves nothing running.
        """
        self.body = body
        wanted = "|".join(map(shell.quote, [*only, _LAST_FRAME])) if only else "*"
        body = f"fd_wanted() {{ case $1 in {wanted}) ;; *) return 1;; esac; }}\n{body}"
        self._mark = f"fd{secrets.token_hex(12)}"
        # In braces, a script that arrives cut short is a syntax error and runs nothing.
        text = f"{before}\nfd_mark={self._mark}{_PRELUDE}{body}\nfd_tell {_LAST_FRAME}"
        text = f"{{ {text}\n}} 4<&0 </dev/null\n"
        code = to_bytes(text)
        self.stdin = code + payload
        self.command = shell.reading(len(code)) if payload else SHARED_SHELL if shares_shell else "sh"

    def has_begun(self, reply: bytes) -> bool:
        return f"\n{self._mark} ".encode() in reply

    def parse(self, reply: bytes, problem: str) -> Frames:
        """`problem` is the reason to give if the reply is incomplete."""
        mark, frames = f"\n{self._mark} ".encode(), {}
        # By position, so that a huge output is copied only once.
        starts, at = [], 0
        while (at := reply.find(mark, at)) >= 0:
            starts.append(at := at + len(mark))
        for opening, closing, end in zip(starts[0::3], starts[1::3], starts[2::3], strict=False):
            name_end = reply.find(b"\0", opening, closing - len(mark))
            status, _, errors = reply[closing : end - len(mark)].partition(b"\n")
            if name_end < 0 or not (re.fullmatch(rb"\d{1,3}", status) and reply.startswith(b"end\n", end)):
                break
            output = reply[name_end + 1 : closing - len(mark)]
            frames[from_bytes(reply[opening:name_end])] = Frame(output, from_bytes(errors), int(status))
        return Frames(frames, None if _LAST_FRAME in frames else problem)
