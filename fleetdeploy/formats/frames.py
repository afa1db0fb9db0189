"""The script that we send to an agent, and its framed reply.

    MARK NAME\\0 output \\nMARK STATUS\\n errors \\nMARK end\\n

The mark is random for each script, so neither login noise nor a file's content can pose as a frame.
"""

import re
import secrets
from dataclasses import dataclass, field

from fleetdeploy.text import from_bytes, to_bytes

# Descriptor 4 carries the payload. Frames get no stdin, or a probe could eat the script.
_PRELUDE = r"""
fd_locale=${LC_ALL-}; LC_ALL=C; export LC_ALL; unset CDPATH
fd_frame() {
  printf '\n%s %s\0' "$fd_mark" "$1"; shift
  { fd_errors=$("$@" 2>&1 >&3 3>&-); fd_status=$?; } 3>&1
  printf '\n%s %s\n%s\n%s end\n' "$fd_mark" "$fd_status" "$fd_errors" "$fd_mark"
}
fd_has() { command -v "$1" >/dev/null 2>&1; }
if fd_has sha256sum; then fd_sha=sha256sum; elif fd_has shasum; then fd_sha='shasum -a 256'
else fd_sha=sha256sum; fi
"""
_LAST_FRAME = "finished"


@dataclass(frozen=True)
class Frame:
    output: bytes
    errors: str
    status: int

    @property
    def text(self) -> str:
        return from_bytes(self.output)

    @property
    def failure(self) -> str:
        """Why the command failed, in one line."""
        lines = [line.strip() for line in self.errors.splitlines() if line.strip()]
        return "; ".join(lines[:3])[:500] or f"exit status {self.status}"


@dataclass(frozen=True)
class Frames:
    """The frames that arrived whole. If the script was not seen to finish, `problem` says why."""

    by_name: dict[str, Frame] = field(default_factory=dict)
    problem: str | None = None

    def __getitem__(self, name: str) -> Frame:
        return self.by_name.get(name) or Frame(b"", self.problem or "the agent did not answer this", -1)

    def __contains__(self, name: str) -> bool:
        return name in self.by_name

    def starting(self, prefix: str) -> dict[str, Frame]:
        return {name[len(prefix) :]: frame for name, frame in self.by_name.items() if name.startswith(prefix)}


class Script:
    """Shell code that reports through `fd_frame NAME COMMAND...`."""

    def __init__(self, body: str, payload: bytes = b"") -> None:
        self._mark = f"fd{secrets.token_hex(12)}"
        # In braces, a script that arrives cut short is a syntax error and runs nothing.
        text = f"{{ fd_mark={self._mark}{_PRELUDE}{body}\nfd_frame {_LAST_FRAME} :\n}} 4<&0 </dev/null\n"
        code = to_bytes(text)
        self.stdin = code + payload
        # Only dd takes the script off the stream without reading into the payload.
        self.command = f"""sh -c 'eval "$(dd bs=1 count={len(code)} 2>/dev/null)"'""" if payload else "sh"

    def has_begun(self, reply: bytes) -> bool:
        return f"\n{self._mark} ".encode() in reply

    def parse(self, reply: bytes, problem: str) -> Frames:
        """`problem` is the reason to give if the reply is incomplete."""
        parts = reply.split(f"\n{self._mark} ".encode())[1:]
        frames = {}
        for opening, closing, end in zip(parts[0::3], parts[1::3], parts[2::3], strict=False):
            name, named, output = opening.partition(b"\0")
            status, _, errors = closing.partition(b"\n")
            if not (named and re.fullmatch(rb"\d{1,3}", status) and end.startswith(b"end\n")):
                break
            frames[from_bytes(name)] = Frame(output, from_bytes(errors), int(status))
        return Frames(frames, None if _LAST_FRAME in frames else problem)
