"""How long work tells the person waiting for it."""

from typing import Protocol


class Progress(Protocol):
    """Any thread may call these."""

    def stage(self, text: str) -> None:
        """A new stage of the command begins."""

    def working(self, agent: str, text: str, *, notable: bool = False) -> None:
        """What is happening on an agent. Only what is `notable` gets a line in a log."""

    def finished(self, agent: str, text: str | None = None) -> None: ...

    def ask(self, prompt: str) -> str | None:
        """A secret typed at the terminal; None if there is no terminal."""
