"""Who keeps jobs in one agent's crontab."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class CrontabUsers:
    agent: str = ""
    home: str = "/"
    cron_home: str = "/"  # where cron starts a job, and what it sets HOME to
    others: Mapping[str, str] = field(default_factory=dict)  # the inventory's other agents, with their homes
    login: str = ""  # the name of the account whose crontab it is

    @property
    def homes(self) -> dict[str, str]:
        return {self.agent: self.home, **self.others}
