"""`packshot ingest`."""

import dataclasses
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from packshot.client.client import Client
from packshot.client.failed_rows import SUFFIX
from packshot.client.images import full_path
from packshot.client.options import PATH, catalog_options, column_option, shop_options
from packshot.client.output import count, describe_duplicate, list_failures, say, some_of
from packshot.proto.requests import MAX_REMOVAL, CatalogOptions
from packshot.proto.results import IngestReport

SHOWN = 20  # warnings of one kind; --json has them all


@click.command()
@click.argument("sources", nargs=-1, required=True, type=PATH, metavar="SOURCE...")
@shop_options
@column_option
@click.option("--sync", is_flag=True, help="Also remove what has left the sources.")
@click.option(
    "--max-removal",
    type=click.FloatRange(0, 1),
    default=MAX_REMOVAL,
    metavar="SHARE",
    help=f"Refuse a sync that would remove more of the catalog (default {MAX_REMOVAL}).",
)
@click.option("--dry-run", is_flag=True, help="Check every row and report, but change nothing.")
@click.option("--failed", type=PATH, metavar="FILE", help=f"For the rows that fail (default SOURCE{SUFFIX}).")
@click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
@catalog_options
def ingest(
    sources: tuple[Path, ...],
    open_shop: Callable[..., Client],
    catalog: CatalogOptions,
    failed: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Load product images into a catalog, new or not. Those that it has already are skipped.

    A SOURCE is a folder (a file's name is its product's id; a subfolder is one product with several
    images), a manifest with the columns image and product_id (CSV, TSV, JSON Lines or Parquet), a Shopify
    export, a Google Product Search CSV, or one picture. Bad rows are listed, are saved in a file that can be
    ingested again, and make the exit status 1; the good rows load all the same.
    """
    if failed is None and not options["dry_run"] and os.access(".", os.W_OK):
        name = Path(full_path(sources[0])).name
        failed = Path(name if name.endswith(SUFFIX) else (Path(name).stem or "ingest") + SUFFIX)
    with open_shop(catalog) as shop:
        report = shop.ingest(sources, progress=True, failed=failed, **options)
    _warn(report, options["sync"])
    list_failures(report.failures)
    if report.failures and failed:
        say(f"The failed rows are in {failed}, which can be ingested again", err=True)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(report)))
    else:
        say(_summary(report, options["dry_run"]))
    if report.failures:
        sys.exit(1)


def _warn(report: IngestReport, sync: bool) -> None:
    from packshot.client.sync import may_hide_a_product

    list_failures(report.warnings[:SHOWN], "Warning: ")
    for duplicate in report.duplicates[:SHOWN]:
        say(f"Warning: {describe_duplicate(duplicate)}", err=True)
    if more := len(report.warnings[SHOWN:]) + len(report.duplicates[SHOWN:]):
        say(f"Warning: {more:,} more; --json lists them all", err=True)
    if sync and may_hide_a_product(report.failures):
        say("Warning: nothing is removed, because a failed row's product is not known", err=True)


def _summary(report: IngestReport, dry_run: bool) -> str:
    loaded = f"{count(report.images, 'image')} of {count(report.products, 'product')}"
    parts = [f"Would load {loaded}" if dry_run else f"Loaded {loaded} in {report.seconds:.1f} s"]
    if report.unchanged:
        parts.append(f"{count(report.unchanged, 'image')} unchanged")
    if report.updated:
        parts.append(f"{count(report.updated, 'product')} with new metadata")
    if report.trimmed:
        parts.append(f"{count(report.trimmed, 'product')} with an image or field removed")
    if report.removed:
        parts.append(f"{count(len(report.removed), 'product')} removed ({some_of(report.removed)})")
    if report.failures:
        parts.append(f"{len(report.failures):,} failed")
    return "; ".join(parts)
