"""Messages wait in the state folder until they are delivered, so that a failure loses none."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from fleetdeploy.inventory.inventory import Inventory
from fleetdeploy.inventory.upkeep_schema import NotifyOptions
from fleetdeploy.masking import Redactor
from fleetdeploy.notify.delivery import DeliveryError, Message, deliver
from fleetdeploy.store.disk import alone
from fleetdeploy.store.shelf import OUTBOX, Shelf
from fleetdeploy.store.store import Store, damaged, timestamp
from fleetdeploy.text import counted

_MOST_WAITING = 20


class Outbox:
    def __init__(self, store: Store, inventory: Inventory, redactor: Redactor) -> None:
        self._shelf, self._lock = Shelf(store, OUTBOX), store.folder / "running" / OUTBOX
        self._folder, self._redactor = inventory.folder, redactor
        # By place, so that a target whose URL was mended still gets what it missed.
        self._targets: dict[str, NotifyOptions] = {}
        for number, target in enumerate(inventory.options.notify, 1):
            self._targets[
                target.name if target.name and target.name not in self._targets else f"number {number}"
            ] = target

    def post(self, occasion: str, title: str, body_in: Callable[[str], str]) -> None:
        """`body_in` writes the report in a format."""
        for name, target in ((name, each) for name, each in self._targets.items() if occasion in each.on):
            with alone(self._lock, waits=True):
                waiting, dropped = self._waiting(name)
                waiting.append((timestamp(), Message(occasion, title, body_in(target.format))))
                self._keep(
                    name, waiting[-_MOST_WAITING:], dropped + len(waiting[:-_MOST_WAITING]), is_late=False
                )

    def send(self) -> Iterator[str]:
        """Yields a line for each target that failed. Messages go oldest first."""
        for name, target in ((name, each) for name, each in self._targets.items() if name in self._shelf):
            with alone(self._lock, waits=True):
                waiting, dropped = self._waiting(name)
                try:
                    while waiting:
                        posted, message = waiting[0]
                        notes = [f"from {posted}"] if len(waiting) > 1 or self._was_late(name) else []
                        notes += [f"{counted(dropped, 'earlier message')} dropped"] if dropped else []
                        title = message.title + (f" ({'; '.join(notes)})" if notes else "")
                        deliver(target, replace(message, title=title), self._folder, self._redactor)
                        waiting, dropped = waiting[1:], 0
                        self._keep(name, waiting, dropped, is_late=False)
                except DeliveryError as error:
                    self._keep(name, waiting, dropped, is_late=True)
                    count = counted(len(waiting), "message")
                    yield f"notify {name}: {error}; {count} will be tried again next time"

    def _was_late(self, name: str) -> bool:
        return bool((self._shelf.get(name) or {}).get("is_late"))

    def _waiting(self, name: str) -> tuple[list[tuple[str, Message]], int]:
        document = self._shelf.get(name) or {"messages": [], "dropped": 0}
        try:
            return [(posted, Message(*map(str, rest))) for posted, *rest in document["messages"]], int(
                document["dropped"]
            )
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(self._shelf.path(name)) from error

    def _keep(self, name: str, waiting: list[tuple[str, Message]], dropped: int, *, is_late: bool) -> None:
        if not waiting:
            self._shelf.remove(name)
            return
        messages = [[posted, each.occasion, each.title, each.body] for posted, each in waiting]
        self._shelf.put(name, {"messages": messages, "dropped": dropped, "is_late": is_late})
