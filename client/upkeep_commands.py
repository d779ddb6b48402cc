"""`packshot check` and `packshot reindex`."""

import dataclasses
import json
import sys
import time
from pathlib import Path

import click

from packshot.client import upkeep
from packshot.client.options import FILE, PATH
from packshot.client.output import count, say

SHOWN = 50  # faults; --json has them all

_data = click.option("--data", required=True, type=PATH, metavar="DIR", help="The catalog's folder.")


@click.command()
@_data
@click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
def check(data: Path, as_json: bool) -> None:
    """Look for damage in a catalog, which may be in use. The exit status is 1 if there is any."""
    report = upkeep.check(data)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(report)))
    elif report.faults:
        for fault in report.faults[:SHOWN]:
            say(fault)
        more = "; --json lists them all" if len(report.faults) > SHOWN else ""
        say(f"The catalog is damaged: {count(len(report.faults), 'fault')}{more}")
    else:
        contents = f"{count(report.images, 'image')} of {count(report.products, 'product')}"
        say(f"No damage in {contents}, in {count(report.folders, 'shard folder')}")
    if report.faults:
        sys.exit(1)


@click.command()
@_data
@click.option("--preset", metavar="NAME", help="New local features, with their vocabulary.")
@click.option("--model", metavar="NAME", help='A new model: a Hugging Face name, a folder, or "none".')
@click.option("--vocabulary", type=FILE, help="A new vocabulary: a file from `packshot train`.")
def reindex(data: Path, preset: str | None, model: str | None, vocabulary: Path | None) -> None:
    """Build a catalog again from its stored pictures, and switch over at once. It may be in use.

    What is not named stays as it is. Without options this rebuilds the index and gives back free space.
    """
    started = time.perf_counter()
    images = upkeep.reindex(data, preset=preset, model=model, vocabulary=vocabulary, progress=True)
    say(f"Reindexed {count(images, 'image')} in {time.perf_counter() - started:.1f} s")
