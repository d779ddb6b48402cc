"""`packshot evaluate`."""

import dataclasses
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from packshot.client.client import Client
from packshot.client.options import PATH, shop_options
from packshot.client.output import count, list_failures, say

if TYPE_CHECKING:
    from packshot.client.evaluation import Summary


@click.command()
@click.argument("queries", type=PATH, metavar="QUERIES.csv")
@shop_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def evaluate(queries: Path, open_shop: Callable[..., Client], as_json: bool) -> None:
    """Measure accuracy and speed on labelled photos.

    QUERIES.csv has the columns image and product_id, and optionally x1, y1, x2, y2. An empty product_id
    means that the right answer is "no match". Several rows may name one photo.
    """
    from packshot.client import evaluation

    with open_shop() as shop:
        report = evaluation.evaluate(shop, queries, progress=sys.stderr.isatty())
    list_failures(report.failures)
    if unknown := report.unknown_products:
        lacking = count(len(unknown), "labelled product")
        say(f"Warning: the catalog lacks {lacking}, such as {unknown[0]}; they count as missed", err=True)
    if as_json:
        click.echo(json.dumps({**dataclasses.asdict(report.summary), "failed": len(report.failures)}))
    else:
        _print_summary(report.summary)
    if report.failures:
        sys.exit(1)


def _print_summary(summary: "Summary") -> None:
    def line(name: str, value: float | None, style: str, note: str = "") -> None:
        say(f"{name:<15}{'n/a' if value is None else style.format(value):>9}  {note}".rstrip())

    line("top-1", summary.top1, "{:.1%}", f"of {count(summary.present, 'photo')} of a product")
    line("top-5", summary.top5, "{:.1%}")
    line("right matches", summary.right_matches, "{:.1%}", 'answered "match", with the right product')
    line("wrong matches", summary.wrong_matches, "{:.1%}", 'answered "match", with another')
    line("ambiguous", summary.ambiguous, "{:.1%}")
    line(
        "false accepts",
        summary.false_accepts,
        "{:.1%}",
        f"of {count(summary.absent, 'photo')} of no product",
    )
    line("box overlap", summary.median_box_iou, "{:.2f}", f"median IoU on {count(summary.boxes, 'photo')}")
    line("median time", summary.median_ms, "{:.1f} ms", "file to result")
    line("p95 time", summary.p95_ms, "{:.1f} ms")
