"""`packshot search`, and `demo`, which shows it at work."""

import dataclasses
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from packshot.client.client import Client
from packshot.client.images import naming, read_image
from packshot.client.options import PATH, filter_option, shop_options
from packshot.client.output import count, say
from packshot.proto.errors import ImageError
from packshot.proto.requests import Kernel, Method, SearchOptions
from packshot.proto.results import Candidate, SearchResult

if TYPE_CHECKING:
    from PIL import Image


@click.command()
@click.argument("photos", nargs=-1, required=True, type=click.Path(readable=False), metavar="IMAGE...")
@shop_options
@click.option(
    "--top",
    type=click.IntRange(min=1),
    default=SearchOptions.top,
    metavar="N",
    help=f"Candidates a photo (default {SearchOptions.top}).",
)
@click.option(
    "--method", type=click.Choice(get_args(Method)), default=SearchOptions.method, show_default=True
)
@filter_option
@click.option("--all-objects", is_flag=True, help="Also list every recognised instance.")
@click.option("--region", type=float, nargs=4, metavar="X1 Y1 X2 Y2", help="Search only this box.")
@click.option("--partial", is_flag=True, help="Accept an answer without the shards that are down.")
@click.option("--verify/--no-verify", default=SearchOptions.verify, help="regional: verify by the model.")
@click.option(
    "--kernel",
    type=click.Choice(get_args(Kernel)),
    default=SearchOptions.kernel,
    help="regional: how features match.",
)
@click.option("--regions", type=int, default=SearchOptions.regions, metavar="N", help="regional: proposals.")
@click.option("--theta", type=float, default=SearchOptions.theta, help="regional: the paper's theta.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option(
    "--draw",
    type=PATH,
    metavar="OUT",
    help="Draw the results into one picture (.jpg, .png, .webp), or one a photo into a folder.",
)
def search(
    photos: tuple[str, ...],
    open_shop: Callable[..., Client],
    as_json: bool,
    draw: Path | None,
    **options: Any,
) -> None:
    """Say which product each photo shows, and where.

    The exit status is 1 if a photo could not be read; "no match" is an answer, not an error.
    """
    if draw:
        from packshot.client import drawing

        outputs = drawing.output_paths(draw, [Path(photo) for photo in photos])
    cards: list[Image.Image] = []
    failed = False
    with open_shop() as shop:
        for number, photo in enumerate(photos):
            try:
                with naming(photo):
                    image = read_image(photo)
                    result = shop.search(image, **options)
            except ImageError as error:
                say(f"Error: {error}", err=True)
                failed = True
                continue
            (_print_json if as_json else _print_result)(photo, result)
            if draw:
                card = drawing.draw_result(shop, image, result, Path(photo).name)
                if outputs[number] == draw:
                    cards.append(card)
                else:
                    drawing.save(card, outputs[number])
    if draw and cards:
        drawing.save(drawing.sheet(cards), draw)
    if failed:
        sys.exit(1)


@click.command()
@click.option(
    "--out", type=PATH, default="packshot-demo.jpg", show_default=True, help="The picture of the results."
)
@click.option("--keep", type=PATH, metavar="DIR", help="Keep the images and the catalog in this new folder.")
def demo(out: Path, keep: Path | None) -> None:
    """Draw a small catalog and photos of it, and search them."""
    from packshot.client.demo import run_demo

    run_demo(out, keep, say)


def _print_json(photo: str, result: SearchResult) -> None:
    best = dataclasses.asdict(result.best) if result.best else None
    click.echo(
        json.dumps({"query": photo, "status": result.status, "best": best} | dataclasses.asdict(result))
    )


def _print_result(photo: str, result: SearchResult) -> None:
    answer = f"match, {result.best.product_id}" if result.best else result.status.replace("_", " ")
    missing = ", ".join(map(str, result.missing_shards))
    say(f"{photo}: {answer}" + (f" (PARTIAL: without shard {missing})" if missing else ""))
    _print_candidates(result.candidates)
    if result.objects:
        say(f"  {count(len(result.objects), 'object')}:")
        _print_candidates(result.objects)


def _print_candidates(candidates: list[Candidate]) -> None:
    width = max((len(candidate.product_id) for candidate in candidates), default=0)
    for rank, each in enumerate(candidates, 1):
        box = f"  box {' '.join(f'{value:.0f}' for value in each.box)}" if each.box else ""
        say(f"  {rank}. {each.product_id:<{width}}  confidence {each.confidence:.2f}{box}")
