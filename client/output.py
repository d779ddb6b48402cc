"""How the commands print."""

from collections.abc import Sequence

import click

from packshot.client.images import full_path
from packshot.proto.results import Duplicate, RowFailure, RowWarning


def list_failures(failures: Sequence[RowFailure | RowWarning], prefix: str = "") -> None:
    from packshot.proto.fetching import without_credentials

    for failure in failures:
        names_it = not failure.image or failure.image == full_path(failure.origin)
        image = "" if names_it else f" [{without_credentials(failure.image)}]"
        say(f"{prefix}{failure.origin}: {failure.cause}{image}", err=True)


def describe_duplicate(duplicate: Duplicate) -> str:
    ids, sources = duplicate.product_ids, [each for each in dict.fromkeys(duplicate.sources) if each]
    kinship = "have the same image" if duplicate.identical else "look alike"
    return f"{some_of(ids)} {kinship}" + (f" [{some_of(sources)}]" if sources else "")


def some_of(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def say(line: str, err: bool = False) -> None:
    click.echo(printable(line), err=err)


def printable(text: str) -> str:
    """Ids and file names must not break the line or steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
