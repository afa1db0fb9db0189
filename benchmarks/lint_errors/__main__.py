"""Lints each repository of a list, and prints a sample of the errors for someone to label.

    python -m benchmarks.lint_errors 'clones/{owner}/{name}' LIST > SAMPLE

A list has `SORT OWNER/NAME COMMIT` on each line. The sample quotes real secrets, so never commit it.
"""

import json
import random
import subprocess
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, TextIO

import click

from benchmarks.timing import BIN

_SEED = 19
_LINES_AROUND = 6


@click.command()
@click.argument("clones")
@click.argument("listed", metavar="LIST", type=click.File())
@click.option("--size", default=150, show_default=True, help="How many errors to draw.")
def main(clones: str, listed: TextIO, size: int) -> None:
    """Draws from the repositories in turn, so that no large one fills the sample."""
    piles = []
    for sort, repository, _ in map(str.split, listed):
        owner, name = repository.split("/")
        clone = Path(clones.format(owner=owner, name=name))
        ended = subprocess.run(
            [BIN / "fleetdeploy", "lint", "--format=json", "."], cwd=clone, stdout=subprocess.PIPE
        )
        findings = json.loads(ended.stdout).get("findings", [])
        errors = [each for each in findings if each["severity"] == "error"]
        counts = f"{len(errors)} errors, {len(findings) - len(errors)} warnings"
        click.echo(f"{sort} {repository}: exit {ended.returncode}, {counts}", err=True)
        random.Random(_SEED).shuffle(errors)
        piles.append([(sort, clone, error) for error in errors])
    in_turn = (each for turn in zip_longest(*piles) for each in turn if each)
    for number, (sort, clone, error) in enumerate(islice(in_turn, size), 1):
        click.echo(f"### {number} {sort} {clone / error['path']}:{error['line']} [{error['rule']}]")
        click.echo("\n".join([error["message"], *_around(clone, error), ""]))


def _around(clone: Path, error: dict[str, Any]) -> Iterator[str]:
    for number, line in enumerate((clone / error["path"]).read_text(errors="replace").split("\n"), 1):
        if number == error["line"]:
            yield f">{line[max(error['column'] - 150, 0) :][:400]}"
        elif abs(number - error["line"]) <= _LINES_AROUND:
            yield f" {line[:200]}"


main()
