"""The commands that run a catalog for others and look after it: serve, cluster, backup and restore."""

import dataclasses
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from packshot.client.client import Client
from packshot.client.options import FILE, PATH, catalog_options, shards_option, shop_options, together
from packshot.client.output import count, say
from packshot.proto.requests import CatalogOptions

if TYPE_CHECKING:
    from packshot.cluster.access import Access
    from packshot.cluster.status import ClusterStatus

GRACE_SECONDS = 10  # for running calls, when a server is told to stop

_data = click.option(
    "--data",
    required=True,
    type=PATH,
    callback=lambda _context, _option, path: path.expanduser().resolve(),
    metavar="DIR",
    help="The catalog's folder.",
)
_listening = together(
    click.option(
        "--host",
        default="127.0.0.1",
        show_default=True,
        help="Any address but loopback needs the keys PACKSHOT_SEARCH_KEY and PACKSHOT_WRITE_KEY.",
    ),
    click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=7400,
        show_default=True,
        is_eager=True,
        help="For gRPC; 0 takes a free one.",
    ),
    click.option(
        "--http-port",
        type=click.IntRange(0, 65535),
        callback=lambda context, _option, port: _http_port(context.params["port"], port),
        help="For the HTTP API, the web page and metrics (default --port + 1).",
    ),
    click.option("--tls-cert", type=FILE, help="Serve TLS with this PEM certificate."),
    click.option("--tls-key", type=FILE, help="The certificate's private key."),
)
_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
_positive = click.IntRange(min=1)


@click.command()
@_data
@_listening
@catalog_options
def serve(
    data: Path,
    host: str,
    port: int,
    http_port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    catalog: CatalogOptions,
) -> None:
    """Serve a catalog, new or not, from this process, until it is interrupted."""
    access = _access(host, tls_cert, tls_key)

    from packshot.client.local import announce_compilation
    from packshot.cluster.front import Front
    from packshot.cluster.request_log import log_requests_to
    from packshot.cluster.served import ServedCoordinator

    announce_compilation()
    log_requests_to(logging.StreamHandler())
    with closing(ServedCoordinator.local(data, catalog)) as coordinator:
        server = Front(coordinator, access, port, http_port, data)
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())
        say(f"Serving {count(coordinator.stats().products, 'product')} on {server.address}")
        say(f"The web page and the HTTP API are on {server.url}")
        while not stopping.wait(0.2):  # a signal that reaches another thread does not end a plain wait
            pass
        server.stop(GRACE_SECONDS)


@click.group()
def cluster() -> None:
    """Run a catalog as Ray actors, on this machine or on many."""


@cluster.command()
@_data
@click.option("--replicas", type=_positive, metavar="R", help="Copies of each shard (as before, or 1).")
@click.option("--coordinators", type=_positive, default=1, metavar="N", help="Servers for clients (1).")
@_listening
@click.option("--shard-tls", is_flag=True, help="Encrypt the traffic to and between shards.")
@click.option("--ray-address", metavar="ADDRESS", help='Use this Ray cluster: "auto" or its HOST:PORT.')
@click.option("--machines", type=_positive, default=1, metavar="N", help="Wait until Ray has this many.")
@click.option("--wait", type=click.FloatRange(min=1), default=300, metavar="S", help="Seconds to wait (300).")
@click.option("--restore", type=FILE, help="Make the catalog from this backup.")
@catalog_options
@_json
def up(
    data: Path, host: str, tls_cert: Path | None, tls_key: Path | None, as_json: bool, **options: object
) -> None:
    """Start a catalog, new or not, and return when it serves. It runs until `cluster down`."""
    from packshot.cluster import control

    chosen = control.UpOptions(access=_access(host, tls_cert, tls_key), **options)  # type: ignore[arg-type]
    _print_status(control.up(data, chosen), as_json)


@cluster.command()
@_data
@_json
def status(data: Path, as_json: bool) -> None:
    """List replicas and coordinators. The exit status is 1 if the cluster is not running."""
    from packshot.cluster import control

    found = control.status(data)
    _print_status(found, as_json)
    if not found.running:
        sys.exit(1)


@cluster.command()
@_data
def down(data: Path) -> None:
    """Stop the cluster. Its data stays."""
    from packshot.cluster import control

    say("Stopped the cluster" if control.down(data) else "The cluster was not running")


@cluster.command()
@_data
@click.option(
    "--shard", type=click.IntRange(min=0), metavar="S", help="With --replica: rebuild just this one."
)
@click.option("--replica", type=click.IntRange(min=0), metavar="R")
@click.option(
    "--wait", type=click.FloatRange(min=0), default=20, metavar="S", help="Seconds for one to come back (20)."
)
def repair(data: Path, shard: int | None, replica: int | None, wait: float) -> None:
    """Rebuild lost replicas from their twins, on another machine if theirs has gone."""
    from packshot.cluster import control

    if (shard is None) != (replica is None):
        raise click.UsageError("--shard and --replica go together.")
    only = None if shard is None or replica is None else (shard, replica)
    _print_status(control.repair(data, only, wait, say), False)


@click.command()
@click.argument("file", type=PATH)
@shop_options
def backup(file: Path, open_shop: Callable[..., Client]) -> None:
    """Save a catalog in one file, while it goes on taking searches and writes."""
    with open_shop() as shop:
        say(f"Saved {count(shop.backup(file), 'product')} in {file}")


@click.command()
@click.argument("file", type=PATH)
@shop_options
@shards_option
def restore(file: Path, open_shop: Callable[..., Client], shards: int | None) -> None:
    """Load a backup into a new folder, or into a server's empty catalog."""
    with open_shop(CatalogOptions(shards=shards)) as shop:
        stats = shop.restore(file)
    restored = f"{count(stats.images, 'image')} of {count(stats.products, 'product')}"
    say(f"Restored {restored} into {count(stats.shards, 'shard')}")


def _http_port(grpc_port: int, asked: int | None) -> int:
    if asked is not None:
        return asked
    return grpc_port + 1 if grpc_port else 0


def _access(host: str, certificate: Path | None, key: Path | None) -> Access:
    from packshot.cluster.access import SEARCH_KEY, WRITE_KEY, Access, read_certificate

    if (certificate is None) != (key is None):
        raise click.UsageError("--tls-cert and --tls-key go together.")
    pair = read_certificate(certificate, key) if certificate and key else None
    return Access(host, os.environ.get(SEARCH_KEY, "").strip(), os.environ.get(WRITE_KEY, "").strip(), pair)


def _print_status(found: ClusterStatus, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({"healthy": found.healthy} | dataclasses.asdict(found)))
        return
    if not found.running:
        say("The cluster is not running")
        return
    width = max(len(each.machine) for each in found.members)
    for each in found.members:
        images = getattr(each, "images", None)
        note = each.cause or (getattr(each, "url", "") if images is None else count(images, "image"))
        where = f"{each.address or '':<22}pid {each.pid or '-':<8}"
        say(f"{each.name:<20}{each.machine:<{width}}  {each.state:<9}{where}{note}".rstrip())
