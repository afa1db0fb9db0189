"""The templates that every tool deploys."""

import itertools
from pathlib import Path

from benchmarks.hosts import Fleet
from benchmarks.timing import require

FILES = [f"job{number}.sh" for number in range(20)]
_BODY = 'rsync -a "$HOME/notes/" backup.example:notes/\n' * 20


class Releases:
    """One tool's templates in `folder`, which go to `destination` on each host. `variable` names the host."""

    def __init__(self, fleet: Fleet, folder: Path, variable: str) -> None:
        self._fleet, self._folder, self._variable = fleet, folder / "templates", variable
        self.destination, self._numbers = f"jobs-{folder.name}", itertools.count()
        self._folder.mkdir()
        self.write_next()
        for host in fleet.hosts:
            host.run(f"mkdir {self.destination}; cd {self.destination}; echo old | tee {' '.join(FILES)}")

    def write_next(self) -> None:
        self._number = next(self._numbers)
        for name in FILES:
            (self._folder / f"{name}.j2").write_text(self._text(name, f"{{{{ {self._variable} }}}}"))

    def require_landed(self) -> None:
        for host, name in itertools.product(self._fleet.hosts, FILES):
            path = host.path(f"{self.destination}/{name}")
            require(path.read_text(), self._text(name, host.name), f"{name} on {host.name}")
            require(path.stat().st_mode & 0o777, 0o755, f"the mode of {name} on {host.name}")

    def _text(self, name: str, host: str) -> str:
        return f"#!/bin/sh\n# {name}, release {self._number}, for {host}\nset -eu\n{_BODY}"
