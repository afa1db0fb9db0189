"""Fetches the values of `lookup()` on the controller. Only a command that connects to agents has one."""

import os
import threading
from pathlib import Path

from fleetdeploy import shell
from fleetdeploy.errors import UnreachableError
from fleetdeploy.formats.configs.credentials import values_in
from fleetdeploy.inventory.entries import strings
from fleetdeploy.inventory.inventory import Inventory
from fleetdeploy.masking import Redactor, is_secret, looked_up
from fleetdeploy.masking.values import file_secrets
from fleetdeploy.regex import regex
from fleetdeploy.remote.local import LocalTransport
from fleetdeploy.remote.transport import Deadline, Reply
from fleetdeploy.render.lookups import Lookup
from fleetdeploy.render.renderer import FailedLookupError, is_template
from fleetdeploy.text import from_bytes, to_bytes

_MOST_BYTES = 64_000
_PLAIN_ENV_LOOKUP = regex(r"""\blookup\(\s*["'](?:ansible\.builtin\.)?env["']\s*,\s*["'](\w+)["']""")


class Lookups:
    def __init__(self, folder: Path, cancel: threading.Event) -> None:
        self._folder, self._cancel, self._lock = folder, cancel, threading.Lock()
        self._replies: dict[str, Reply] = {}

    def fetch(self, lookup: Lookup) -> str | None:
        # CI systems give a secret that they don't have as an empty variable.
        value = os.environ.get(lookup.term) or None if lookup.kind == "env" else self._output(lookup)
        _conceal(value or "")
        return value

    def _output(self, lookup: Lookup) -> str:
        with self._lock:
            if lookup.term not in self._replies:
                self._replies[lookup.term] = self._run(lookup)
        reply = self._replies[lookup.term]
        output = from_bytes(reply.stdout).rstrip("\r\n")
        if fault := _fault(reply):
            said = Redactor(known_values=[output[:_MOST_BYTES]]).mask_output(from_bytes(reply.stderr))
            last_words = said.strip().rpartition("\n")[2][:200]
            is_slow = reply.problem and len(reply.stdout) <= _MOST_BYTES
            hint = "try it in the inventory's folder" + (", or raise its `timeout`" if is_slow else "")
            what = f"the lookup `{lookup.term}` {fault}" + (f": {last_words}" if last_words else "")
            raise FailedLookupError(what, hint)
        return output

    def _run(self, lookup: Lookup) -> Reply:
        script = f"cd {shell.quote(str(self._folder))} && eval {shell.quote(lookup.term)} </dev/null\n"
        deadline = Deadline(lookup.seconds, lookup.seconds, self._cancel)
        transport = LocalTransport(dict(os.environ), _MOST_BYTES)
        try:
            return transport.execute("exec sh", to_bytes(script), deadline)
        except UnreachableError as error:
            return Reply(b"", b"", None, str(error))


def _conceal(value: str) -> None:
    """It may be a whole file of credentials, of which a command prints one."""
    named = (each for each in values_in("lookup", to_bytes(value[:_MOST_BYTES])) if is_secret(*each))
    looked_up.conceal(value, *file_secrets(named).anywhere)


def _fault(reply: Reply) -> str | None:
    if len(reply.stdout) > _MOST_BYTES:
        return f"printed more than {_MOST_BYTES:,} bytes"
    if reply.problem:
        return f"failed ({reply.problem})"
    if reply.status:
        return f"ended with exit status {reply.status}"
    return None if reply.stdout.strip() else "printed nothing"


def conceal_named_variables(inventory: Inventory) -> None:
    """A command that needs none of them may still meet their values on an agent."""
    texts = [text for _, text in strings(inventory.document.data)]
    steps = (step for phase in inventory.all_phases.values() for step in phase.steps + phase.after_success)
    for src in {str(step.options.get("src")) for step in steps if step.type == "template"}:
        path = inventory.templates / src
        if not is_template(src) and os.path.isfile(path) and os.access(path, os.R_OK):
            texts.append(from_bytes(path.read_bytes()))
    names = {name for text in texts for name in _PLAIN_ENV_LOOKUP.findall(text)}
    for name in names & os.environ.keys():
        _conceal(os.environ[name])
