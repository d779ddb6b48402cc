"""How the commands print."""

from collections.abc import Sequence

import click

from packshot.client.images import full_path
from packshot.proto.results import RowFailure


def list_failures(failures: Sequence[RowFailure]) -> None:
    for failure in failures:
        names_it = not failure.image or failure.image == full_path(failure.origin)
        say(f"{failure.origin}: {failure.cause}" + ("" if names_it else f" [{failure.image}]"), err=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def say(line: str, err: bool = False) -> None:
    click.echo(printable(line), err=err)


def printable(text: str) -> str:
    """Ids and file names must not break the line or steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
