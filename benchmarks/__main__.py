"""Runs the rows, and prints their tables."""

import sys
import time
from pathlib import Path

import click
import pytest

from benchmarks.results import Result, markdown
from benchmarks.rows import ROWS
from benchmarks.setting import SMALL, Setting, Sizes, described
from benchmarks.timing import NotDoneError


@click.command(epilog=f"Rows: {', '.join(ROWS)}.")
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)), metavar="[ROW...]")
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True, help="Runs of each command.")
@click.option("--small", is_flag=True, help="Trial sizes, to see that the benchmark works.")
@click.option("--no-ansible", is_flag=True, help="Leave out Ansible, which takes minutes.")
@click.option(
    "--peers", type=click.Path(path_type=Path), default=".venv/peers", help="The peers' virtualenv."
)
def main(rows: tuple[str, ...], rounds: int, small: bool, no_ansible: bool, peers: Path) -> None:
    """Time fleetdeploy against its peers. Exits 1 if a must is missed, and 2 if a row fails."""
    setting = Setting(SMALL if small else Sizes(), rounds, peers.absolute() / "bin", not no_ansible)
    results: list[Result] = []
    failed = []
    try:
        for name in rows or ROWS:
            click.echo(name, err=True)
            started = time.monotonic()
            try:
                results.append(ROWS[name](setting))
            # The test hosts tell of trouble in pytest's ways.
            except (NotDoneError, AssertionError, pytest.skip.Exception, pytest.fail.Exception) as error:
                click.echo(f"error: {name}: {error}", err=True)
                failed.append(name)
            click.echo(f"  the row took {time.monotonic() - started:.0f} s", err=True)
    finally:
        click.echo(f"{markdown(results)}\n{described(setting)}", nl=False)
    if failed:
        click.echo(f"Not measured: {', '.join(failed)}.")
    sys.exit(2 if failed else any(result.misses_a_must for result in results))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
