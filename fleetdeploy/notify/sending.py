"""Messages wait in the state folder until they are delivered, so that a failure loses none."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import field, replace

from fleetdeploy.errors import Problem
from fleetdeploy.frozen import mutable
from fleetdeploy.inventory.schema import NotifyOptions
from fleetdeploy.notify.delivery import DeliveryError, Message, deliver
from fleetdeploy.report.headline import headline
from fleetdeploy.report.registry import FORMATS, Reports
from fleetdeploy.results.result import Report
from fleetdeploy.snapshot.workspace import Workspace
from fleetdeploy.store.disk import StoreError, alone
from fleetdeploy.store.documents import OUTBOX, DocumentFolder, timestamp
from fleetdeploy.text import counted

_log = logging.getLogger(__name__)

_MOST_WAITING = 20


def tell_of_runs(workspace: Workspace, runs: Sequence[Report]) -> bool:
    """Posts those that failed. Returns whether every waiting message went out."""
    if failed := [report.without_content() for report in runs if report.verdict != "clean"]:
        try:
            post(workspace, "failure", failed)
        except StoreError as error:
            _log.error("%s", error)
    return send(workspace)


def post(workspace: Workspace, occasion: str, reports: Sequence[Report]) -> None:
    """Raises StoreError if the message can neither wait for `send` nor go at once."""
    if workspace.view.inventory.options.notify:
        _Outbox(workspace).post(occasion, reports)


def send(workspace: Workspace) -> bool:
    """Whether every waiting message went out."""
    failures = list(_Outbox(workspace).send()) if workspace.view.inventory.options.notify else []
    for failure in failures:
        _log.error("%s", failure)
    return not failures


@mutable
class _Queue:
    waiting: list[tuple[str, Message]] = field(default_factory=list)  # each with when it was posted
    dropped: int = 0
    is_late: bool = False

    def oldest(self) -> Message:
        posted, message = self.waiting[0]
        notes = [f"from {posted}"] if self.is_late or len(self.waiting) > 1 else []
        notes += [f"{counted(self.dropped, 'earlier message')} dropped"] if self.dropped else []
        return replace(message, title=message.title + (f" ({'; '.join(notes)})" if notes else ""))


class _Outbox:
    def __init__(self, workspace: Workspace) -> None:
        store, inventory = workspace.store, workspace.view.inventory
        self._queues, self._lock = DocumentFolder(store.folder / OUTBOX), store.folder / "running" / OUTBOX
        self._folder, self._redactor = inventory.folder, workspace.redactor
        # By place, so that a target whose URL was mended still gets what it missed.
        self._targets: dict[str, NotifyOptions] = {}
        for number, target in enumerate(inventory.options.notify, 1):
            name = target.name if target.name and target.name not in self._targets else f"number {number}"
            self._targets[name] = target

    def post(self, occasion: str, reports: Sequence[Report]) -> None:
        """Raises StoreError if a target's message is lost."""
        title, lost = f"fleetdeploy {headline(reports[0])}", []
        for name, target in ((name, each) for name, each in self._targets.items() if occasion in each.on):
            message = Message(occasion, title, FORMATS[target.format].write(Reports(reports), False))
            try:
                self._add(name, message)
            except StoreError as error:  # it can't wait, as on a full disk, so it goes now
                try:
                    deliver(target, message, self._folder, self._redactor)
                except DeliveryError as failure:
                    what = f"{failure}, and the message can't be kept: {error}"
                    lost.append(Problem(what, f"notify {name}"))
        if lost:
            raise StoreError(*lost)

    def send(self) -> Iterator[str]:
        """Yields a line for each target that failed."""
        for name in (name for name in self._targets if name in self._queues):
            try:
                with alone(self._lock, waits=True):
                    self._empty(name)
            except (DeliveryError, StoreError) as error:
                yield f"notify {name}: {error}"

    def _add(self, name: str, message: Message) -> None:
        with alone(self._lock, waits=True):
            queue = self._read(name)
            queue.waiting.append((timestamp(), message))
            queue.dropped += len(queue.waiting[:-_MOST_WAITING])
            del queue.waiting[:-_MOST_WAITING]
            self._save(name, queue)

    def _empty(self, name: str) -> None:
        """Messages go oldest first."""
        queue = self._read(name)
        try:
            while queue.waiting:
                deliver(self._targets[name], queue.oldest(), self._folder, self._redactor)
                queue.waiting, queue.dropped = queue.waiting[1:], 0
                self._save(name, queue)
        except DeliveryError as error:
            self._save(name, replace(queue, is_late=True))
            count = counted(len(queue.waiting), "message")
            raise DeliveryError(f"{error}; {count} will be tried again next time") from error

    def _read(self, name: str) -> _Queue:
        """A damaged file must not stop tonight's message."""
        try:
            if (document := self._queues.get(name)) is None:
                return _Queue()
            waiting = [(str(posted), Message(*map(str, rest))) for posted, *rest in document["messages"]]
            return _Queue(waiting, int(document["dropped"]), bool(document["is_late"]))
        except (StoreError, KeyError, TypeError, ValueError):
            return _Queue(dropped=1)

    def _save(self, name: str, queue: _Queue) -> None:
        if not queue.waiting:
            self._queues.remove(name)
            return
        messages = [[posted, each.occasion, each.title, each.body] for posted, each in queue.waiting]
        self._queues.put(name, {"messages": messages, "dropped": queue.dropped, "is_late": queue.is_late})
