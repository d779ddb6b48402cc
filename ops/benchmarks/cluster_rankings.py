"""Whether one embedded shard and a cluster of four answer alike, by each method. Exits with 1 if not.

    python ops/benchmarks/cluster_rankings.py [--set covers] [--model none] [--regional-every 4]

Each ingests the catalog for itself. Everything in a result but its timings must be equal, to the last bit.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import get_args

import click
from servers import local_cluster
from sets import manifests, queries

from packshot.client import Client
from packshot.proto.requests import Method

TOP = 10


def same_answer(one: Client, other: Client, photo: Path, method: Method) -> bool:
    first, second = (replace(shop.search(photo, TOP, method=method), timings_ms={}) for shop in (one, other))
    return bool(first.candidates) and first == second


@click.command()
@click.option("--set", "name", default="covers")
@click.option("--shards", default=4)
@click.option("--model", default="none")
@click.option("--regional-every", default=1, metavar="N", help="Give the slow method every Nth photo only.")
def main(name: str, shards: int, model: str, regional_every: int) -> None:
    photos, differing = [query.path for query in queries(name)], 0
    with (
        tempfile.TemporaryDirectory() as scratch,
        Client.open(Path(scratch, "embedded"), shards=1, model=model) as embedded,
        local_cluster(Path(scratch, "cluster"), "--shards", shards, "--model", model) as (remote, _),
    ):
        for shop in (embedded, remote):
            shop.ingest(manifests(name)[0])
            print(f"{shop.stats().images} images in {shop.stats().shards} shard(s)", flush=True)
        for method in get_args(Method):
            asked = photos[:: regional_every if method == "regional" else 1]
            others = [photo.name for photo in asked if not same_answer(embedded, remote, photo, method)]
            print(f"{method}: {len(asked) - len(others)} of {len(asked)} identical", *others, flush=True)
            differing += len(others)
    sys.exit(1 if differing else 0)


if __name__ == "__main__":
    main()
