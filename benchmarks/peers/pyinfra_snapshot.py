"""The bare reads as one fact. pyinfra runs this file for all hosts at once."""

from pathlib import Path

from pyinfra import host
from pyinfra.facts.server import Command

Path(host.name).write_text(host.get_fact(Command, command=host.data.reads))
