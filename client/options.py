"""Options that several commands share."""

import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from packshot.client.client import Client
from packshot.proto.errors import InvalidArgumentError
from packshot.proto.filters import Filter, read_filter
from packshot.proto.requests import CatalogOptions

Command = Callable[..., None]

PATH = click.Path(path_type=Path, readable=False)  # the commands report unreadable files one by one
FILE = click.Path(path_type=Path, exists=True, dir_okay=False)


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda so_far, option: option(so_far), options[::-1], command)


shards_option = click.option(
    "--shards", type=click.IntRange(min=1), metavar="N", help="Shards of a new catalog."
)


def _filter(_context: click.Context, _option: click.Parameter, text: str | None) -> Filter | None:
    try:
        return None if text is None else read_filter(text)
    except InvalidArgumentError as error:
        raise click.BadParameter(str(error)) from error


filter_option = click.option(
    "--filter", callback=_filter, metavar="JSON", help="""Only the products that pass: '{"brand": "Arla"}'."""
)


def pairs(_context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    """The callback of an option that is given as NAME=VALUE, any number of times."""
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"write {option.metavar}, not {text!r}")
        if name in found:
            raise click.BadParameter(f"{name!r} is given twice")
        found[name] = value
    return found


column_option = click.option(
    "--column",
    "columns",
    multiple=True,
    callback=pairs,
    metavar="NAME=HEADER",
    help="Read a manifest's column as image, product_id, a corner, or a metadata field.",
)


def catalog_options(command: Command) -> Command:
    """The command gets them as `catalog`."""

    @together(
        shards_option,
        click.option("--preset", metavar="NAME", help="The local features of a new catalog."),
        click.option("--model", metavar="NAME", help='Its model: a Hugging Face name, a folder, or "none".'),
        click.option("--vocabulary", type=FILE, help="Its vocabulary: a file from `packshot train`."),
    )
    @functools.wraps(command)
    def with_catalog(**arguments: Any) -> None:
        chosen = {name: arguments.pop(name) for name in CatalogOptions.__dataclass_fields__}
        command(catalog=CatalogOptions(**chosen), **arguments)

    return with_catalog


def shop_options(command: Command) -> Command:
    """--data or --url. The command gets `open_shop`, which takes the options of a new catalog."""

    @together(
        click.option("--data", type=PATH, metavar="DIR", help="The catalog's folder."),
        click.option(
            "--url",
            multiple=True,
            metavar="HOST:PORT",
            help="A server, in place of --data; repeat it for fail-over. The key comes from PACKSHOT_KEY.",
        ),
        click.option("--tls", is_flag=True, help="Connect with TLS."),
        click.option("--tls-ca", type=FILE, help="Connect with TLS, and trust this certificate."),
    )
    @functools.wraps(command)
    def with_shop(
        data: Path | None, url: tuple[str, ...], tls: bool, tls_ca: Path | None, **arguments: Any
    ) -> None:
        if (data is None) == (not url):
            raise click.UsageError("Give either --data DIR or --url HOST:PORT.")

        def open_shop(catalog: CatalogOptions | None = None) -> Client:
            chosen = {name: value for name, value in vars(catalog or CatalogOptions()).items() if value}
            if data is not None:
                with _uncollected():
                    return Client.open(data, **chosen)
            if chosen:
                raise click.UsageError(
                    f"--{next(iter(chosen))} was settled when the server's catalog was made."
                )
            return Client.connect(url, tls=tls_ca or tls)

        command(open_shop=open_shop, **arguments)

    return with_shop


@contextmanager
def _uncollected() -> Iterator[None]:
    """For importing the engine: looking for garbage among its objects is a quarter of a short command."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
