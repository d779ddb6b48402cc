"""`packshot evaluate`."""

import dataclasses
import json
import sys
from collections.abc import Callable
from pathlib import Path

import click

from packshot.client.client import Client
from packshot.client.options import PATH, column_option, shop_options
from packshot.client.output import count, list_failures, say


@click.command()
@click.argument("queries", type=PATH, metavar="QUERIES.csv")
@shop_options
@column_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--report", "page", type=PATH, metavar="OUT.html", help="Write a page with every failure.")
def evaluate(
    queries: Path, open_shop: Callable[..., Client], columns: dict[str, str], as_json: bool, page: Path | None
) -> None:
    """Measure accuracy and speed on labelled photos.

    QUERIES.csv has the columns image and product_id, and optionally x1, y1, x2, y2. An empty product_id
    means that the right answer is "no match". Several rows may name one photo.
    """
    from packshot.client import evaluation
    from packshot.client.report import check_report_path, write_report

    if page:
        check_report_path(page)
    with open_shop() as shop:
        report = evaluation.evaluate(shop, queries, sys.stderr.isatty(), columns)
        if page:
            write_report(shop, report, page)
    list_failures(report.failures)
    if unknown := report.unknown_products:
        lacking = count(len(unknown), "labelled product")
        say(f"Warning: the catalog lacks {lacking}, such as {unknown[0]}; they count as missed", err=True)
    if as_json:
        click.echo(json.dumps({**dataclasses.asdict(report.summary), "failed": len(report.failures)}))
    else:
        for name, value, note in evaluation.summary_lines(report.summary):
            say(f"{name:<15}{value:>9}  {note}".rstrip())
    if report.failures:
        sys.exit(1)
