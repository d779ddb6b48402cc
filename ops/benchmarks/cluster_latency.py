"""What a search costs through a local cluster, beside the same search embedded, in one run.

    python ops/benchmarks/cluster_latency.py [--set covers] [--model none] [--distractors] [--replicas 2]

The two take turns, so that a busy moment of the machine falls on both, and must give the same answers.
With replicas, it then freezes and kills one while searches go on, and reports the slowest.
"""

import os
import signal
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import click
from servers import local_cluster
from sets import manifests, queries

from packshot.client import Candidate, Client

TURN = 22  # photos in a row for one of the two
FAILURE_SECONDS = 8


def timed(shop: Client, photo: bytes) -> tuple[float, list[Candidate]]:
    started = time.perf_counter()
    candidates = shop.search(photo).candidates
    return 1000 * (time.perf_counter() - started), candidates


def compare(name: str, embedded: Client, remote: Client, photos: Sequence[bytes]) -> None:
    here: list[tuple[float, list[Candidate]]] = []
    there: list[tuple[float, list[Candidate]]] = []
    for first in range(0, len(photos), TURN):
        here += [timed(embedded, photo) for photo in photos[first : first + TURN]]
        there += [timed(remote, photo) for photo in photos[first : first + TURN]]
    same = sum(one[1] == other[1] for one, other in zip(here, there, strict=True))
    alone, clustered = (statistics.median(ms for ms, _ in each) for each in (here, there))
    print(
        f"{name}: median {alone:.2f} ms embedded, {clustered:.2f} ms clustered, "
        f"ratio {clustered / alone:.2f}; {same} of {len(photos)} rankings identical"
    )


def disturb(name: str, remote: Client, photo: bytes, pid: int, number: int) -> None:
    os.kill(pid, number)
    times, end = [], time.monotonic() + FAILURE_SECONDS
    while time.monotonic() < end:
        times.append(timed(remote, photo)[0])
    median = statistics.median(times)
    print(f"{name}: {len(times)} searches, median {median:.1f} ms, slowest {max(times):.0f} ms")


@click.command()
@click.option("--set", "name", default="covers")
@click.option("--distractors", is_flag=True, help="Add them to the set's catalog.")
@click.option("--shards", default=2)
@click.option("--replicas", default=1)
@click.option("--model", help="The default is that of a new catalog.")
def main(name: str, distractors: bool, shards: int, replicas: int, model: str | None) -> None:
    photos = [query.path.read_bytes() for query in queries(name)]
    with tempfile.TemporaryDirectory() as scratch, Client.open(Path(scratch, "one"), model=model) as embedded:
        for manifest in manifests(name)[: 2 if distractors else 1]:
            embedded.ingest(manifest)
        embedded.backup(backup := Path(scratch, "backup"))
        options = "--shards", shards, "--replicas", replicas, "--restore", backup
        with local_cluster(Path(scratch, "cluster"), *options) as (remote, status):
            print(f"{remote.stats().images} images, {shards} shards, {replicas} replica(s) of each")
            for shop in (embedded, remote):
                shop.search(photos[0])
            compare("first pass", embedded, remote, photos)
            compare("second pass, with the catalog's images cached", embedded, remote, photos)
            if replicas > 1:
                pid = status["replicas"][0]["pid"]
                disturb("a replica frozen", remote, photos[0], pid, signal.SIGSTOP)
                disturb("then killed and restarted", remote, photos[0], pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
