"""The commands that read and change single products: list, get, update, delete and duplicates."""

import dataclasses
import json
import sys
from collections.abc import Callable
from typing import Any

import click

from packshot.client.client import Client
from packshot.client.options import filter_option, pairs, shop_options
from packshot.client.output import count, describe_duplicate, printable, say
from packshot.proto.results import Metadata, Product

_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
_ids = click.argument("product_ids", nargs=-1, required=True, metavar="ID...")


@click.command("list")
@shop_options
@filter_option
@click.option("--after", metavar="ID", help="Begin after this id.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Stop after so many.")
@_json
def list_products(open_shop: Callable[..., Client], as_json: bool, **options: Any) -> None:
    """Print products in the order of their ids, each with its number of images and its metadata."""
    with open_shop() as shop:
        for product in shop.products(**options):
            if as_json:
                _print_json(product)
            else:
                metadata = json.dumps(product.metadata, ensure_ascii=False)
                cells = product.product_id, count(len(product.images), "image"), metadata
                click.echo("\t".join(map(printable, cells)))


@click.command()
@_ids
@shop_options
def get(product_ids: tuple[str, ...], open_shop: Callable[..., Client]) -> None:
    """Print products as JSON, one a line. The exit status is 1 if one is not in the catalog."""
    with open_shop() as shop:
        _for_each(product_ids, lambda product_id: _print_json(shop.get(product_id)))


def _metadata(_context: click.Context, _option: click.Parameter, text: str | None) -> Metadata | None:
    try:
        metadata = None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"not JSON: {error}") from error
    if text is not None and not isinstance(metadata, dict):
        raise click.BadParameter('write a JSON object, such as {"price": 2.5}')
    return metadata


@click.command()
@_ids
@shop_options
@click.option("--set", "texts", multiple=True, callback=pairs, metavar="FIELD=TEXT", help="Set a field.")
@click.option("--unset", multiple=True, metavar="FIELD", help="Drop a field.")
@click.option("--metadata", callback=_metadata, metavar="JSON", help="Set fields to any JSON values.")
@click.option("--replace", is_flag=True, help="Drop the fields that are not set here.")
def update(
    product_ids: tuple[str, ...],
    open_shop: Callable[..., Client],
    texts: dict[str, str],
    unset: tuple[str, ...],
    metadata: Metadata | None,
    replace: bool,
) -> None:
    """Change products' metadata, and print them. The exit status is 1 if one is not in the catalog."""
    if metadata is None and not (texts or unset):
        raise click.UsageError("Give --set, --unset or --metadata.")
    change = (metadata or {}) | texts | dict.fromkeys(unset)
    with open_shop() as shop:
        _for_each(product_ids, lambda product_id: _print_json(shop.update(product_id, change, replace)))


@click.command()
@_ids
@shop_options
def delete(product_ids: tuple[str, ...], open_shop: Callable[..., Client]) -> None:
    """Remove products with their images. The exit status is 1 if one is not in the catalog."""

    def remove(product_id: str) -> bool:
        if existed := shop.delete(product_id):
            say(f"Deleted {product_id}")
        return existed

    with open_shop() as shop:
        _for_each(product_ids, remove)


@click.command()
@shop_options
@click.option("--similar", is_flag=True, help="Also find images that look alike, at one search an image.")
@_json
def duplicates(open_shop: Callable[..., Client], similar: bool, as_json: bool) -> None:
    """List products that have the same image, and so cannot be told apart."""
    with open_shop() as shop:
        found = shop.duplicates(similar, progress=sys.stderr.isatty())
    for each in found:
        click.echo(json.dumps(dataclasses.asdict(each)) if as_json else printable(describe_duplicate(each)))
    if not found:
        say("No duplicates", err=True)


def _for_each(product_ids: tuple[str, ...], act: Callable[[str], bool]) -> None:
    """`act` tells whether it found the product."""
    missing = [product_id for product_id in product_ids if not act(product_id)]
    for product_id in missing:
        say(f"Error: there is no product {product_id!r}", err=True)
    if missing:
        sys.exit(1)


def _print_json(product: Product | None) -> bool:
    if product:
        click.echo(json.dumps(dataclasses.asdict(product)))
    return product is not None
