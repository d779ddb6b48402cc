"""Grows one catalog from 3,000 to a million images, and measures it at each size.

    python ops/benchmarks/scale.py --json scale.json

The first size is real: `covers` with the distractors. The rest is derived from it (scale_catalog.py).
A million images take about 18 GB of disk while it runs, and faiss takes 8 GB of memory.
"""

import csv
import json
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

import click
import numpy as np
from numpy.typing import NDArray
from scale_catalog import PICTURE, Deriver, stored_images
from scale_peers import FaissPeer, read_bandwidth
from scale_plot import plot
from sets import ROOT, Labelled, labelled, manifests, queries

from packshot.client import Client
from packshot.cluster.coordinator import Coordinator
from packshot.proto.requests import CatalogOptions
from packshot.shards import keys
from packshot.shards.interface import ScanQuery
from packshot.shards.local import LocalShard
from packshot.shards.matching import COLUMNS, find_matches
from packshot.shards.scan import probes_of
from packshot.shards.segment import POSTING_BYTES
from packshot.shards.snapshot import Snapshot

SIZES = (10_000, 30_000, 100_000, 300_000, 1_000_000)  # after the real catalog
COMPARED_SIZES = (100_000, 1_000_000)  # with faiss, and with ingestion into an empty catalog
ROUNDS = 3  # a search or a scan counts with its best time, which leaves out the machine's other work
WRITES = 40
INGESTED = 500

Figures = dict[str, Any]


def milliseconds[Item](call: Callable[[Item], object], items: Iterable[Item]) -> NDArray[np.float64]:
    times = []
    for item in items:
        started = time.perf_counter()
        call(item)
        times.append(1000 * (time.perf_counter() - started))
    return np.array(times)


def summary(times: NDArray[np.float64]) -> Figures:
    return {"median_ms": np.median(times), "mean_ms": times.mean(), "p95_ms": np.percentile(times, 95)}


def measure_search(client: Client, photos: Sequence[Path]) -> tuple[Figures, list[ScanQuery]]:
    """File to result. A first pass, not timed, records what the searches ask of the shard."""
    with patch.object(LocalShard, "scan", autospec=True, side_effect=LocalShard.scan) as scan:
        for photo in photos:
            client.search(photo)
    scans = [call.args[1] for call in scan.call_args_list]
    times = np.stack([milliseconds(client.search, photos) for _ in range(ROUNDS)]).min(axis=0)
    return summary(times) | {"scans_each": len(scans) / len(photos)}, scans


def count_work(snapshot: Snapshot, scans: Sequence[ScanQuery], words: int) -> tuple[list[int], list[int]]:
    """The postings that each scan reads, and how many of them match."""
    postings, matches = [0] * len(scans), [0] * len(scans)
    room = np.empty((1 << 24, COLUMNS), np.uint32)
    for i, query in enumerate(scans):
        probes = probes_of(query, words)
        for live in snapshot.segments:
            parts, directory = live.segment.parts(snapshot.transaction), live.segment.directory
            starts, stops = directory.start_of(probes.words), directory.start_of(probes.words + np.uint32(1))
            postings[i] += int((stops - starts).sum())
            matches[i] += find_matches(
                starts, stops, probes.codes, query.max_distance, parts.addresses, parts.bits, room
            )
    return postings, matches


def measure_scan(shard: LocalShard, scans: Sequence[ScanQuery], with_faiss: bool) -> Figures:
    """Each side runs through all the queries in turn, so that no query finds its lists in a cache."""
    with shard.snapshot() as snapshot:
        postings, matches = count_work(snapshot, scans, shard.words)
        peer = FaissPeer(snapshot, shard.words) if with_faiss else None
    prepared = [peer.prepare(query) for query in scans] if peer else []
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(milliseconds(shard.scan, scans))
        if peer:
            theirs.append(milliseconds(peer.count_matches, prepared))
    times = np.min(ours, axis=0)
    figures = summary(times) | {"postings": np.mean(postings), "match_share": sum(matches) / sum(postings)}
    if peer:
        if [peer.count_matches(query) for query in prepared] != matches:
            raise SystemExit("faiss and the scan found different numbers of matches")
        faiss_times, bandwidth = np.min(theirs, axis=0), read_bandwidth()
        figures |= {
            "faiss": summary(faiss_times),
            "times_faster_by_mean": faiss_times.mean() / times.mean(),
            "times_faster_by_median": np.median(faiss_times) / np.median(times),
            "memory_gb_per_s": bandwidth / 1e9,
            # Counts the 8 bytes of each code only, over the whole scan with its scoring.
            "bandwidth_share": 8 * sum(postings) / (times.sum() / 1000) / bandwidth,
        }
    return figures


def measure_writes(client: Client, first: Client, images: Sequence[Path], old_ids: Sequence[str]) -> Figures:
    """In turn in this catalog and in `first`, which stays at the first size, so that both meet the same disk.

    `add` is from a file, features included. What is deleted lies in the old, large segments.
    """
    both = (client, first)
    adds = milliseconds(lambda job: job[1].add(f"added-{job[0].name}", job[0]), product(images, both))
    deletes = milliseconds(lambda job: job[1].delete(job[0]), product(old_ids, both))
    for image, shop in product(images, both):
        shop.delete(f"added-{image.name}")
    return {
        "add": summary(adds[::2]),
        "add_at_first_size": summary(adds[1::2]),
        "delete": summary(deletes[::2]),
        "delete_at_first_size": summary(deletes[1::2]),
    }


def measure_ingestion(client: Client, images: Sequence[Labelled], scratch: Path) -> Figures:
    """Images a second, at best, into a new catalog and into this one in turn."""
    manifest, ids = scratch / "ingested.csv", [f"ingested-{number}" for number in range(len(images))]
    with manifest.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [("image", "product_id"), *zip((i.path for i in images), ids, strict=True)]
        )
    into_empty, into_this = [], []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            create_catalog(Path(folder)).close()
            with Client.open(folder) as empty:
                empty.stats()  # opens it, which is no part of ingestion
                into_empty.append(milliseconds(empty.ingest, [manifest]))
        into_this.append(milliseconds(client.ingest, [manifest]))
        for product_id in ids:
            client.delete(product_id)
    return {
        "images_per_s_into_empty": 1000 * len(images) / np.min(into_empty),
        "images_per_s": 1000 * len(images) / np.min(into_this),
    }


def measure_size(shard: LocalShard, real: Sequence[Labelled]) -> Figures:
    """Bytes an image are without its picture, and with all that LMDB adds."""
    stats, pictures = shard.stats(), [len(image.picture) for image in stored_images(shard, real)]
    picture_bytes = sum(pictures) + (stats.images - len(pictures)) * len(PICTURE)
    with shard.snapshot() as snapshot:
        postings = sum(live.info.postings for live in snapshot.segments)
        headers = [keys.segment_header(live.info.number) for live in snapshot.segments]
        header_bytes = sum(len(snapshot.transaction.require(key)) for key in headers)
    return {
        "segments": stats.segments,
        "stored_bytes_per_posting": POSTING_BYTES,  # the scan reads only the code and the tag, 12 of them
        "header_bytes_per_posting": header_bytes / postings,  # the directories and the tables of images
        "used_bytes_per_image": (shard.used_bytes() - picture_bytes) / stats.images,
        "file_bytes_per_image": (stats.disk_bytes - picture_bytes) / stats.images,  # with the free pages
    }


def create_catalog(folder: Path) -> Coordinator:
    return Coordinator.open(folder, create=True, options=CatalogOptions(model="none"))


def run(scratch: Path, sizes: Sequence[int]) -> Iterator[Figures]:
    folder, (covers, distractors) = scratch / "catalog", map(labelled, manifests("covers"))
    photos = [query.path for query in queries("covers")]
    create_catalog(folder).close()
    with Client.open(folder) as client:
        client.ingest(manifests("covers"))
    with (
        Client.open(shutil.copytree(folder, scratch / "first")) as first,
        Client.open(folder) as client,
        closing(Coordinator.open(folder, create=False)) as coordinator,
    ):
        first.stats()  # opens it, which is no part of a write
        shard = cast(LocalShard, coordinator.shards[0])
        deriver = Deriver([image.features for image in stored_images(shard, distractors)])
        for step, size in enumerate([shard.stats().images, *sizes]):
            started = time.perf_counter()
            deriver.grow(shard, size)
            coordinator.refresh_weights()
            figures: Figures = {"images": size, "loading_s": time.perf_counter() - started}
            figures |= measure_size(shard, covers + distractors)
            figures["search"], scans = measure_search(client, photos)
            figures["scan"] = measure_scan(shard, scans, size in COMPARED_SIZES)
            old_ids = [item.product_id for item in distractors[step :: len(distractors) // WRITES]]
            figures |= measure_writes(client, first, [item.path for item in distractors[:WRITES]], old_ids)
            if size in COMPARED_SIZES:
                shard.wait_for_merges()
                figures["ingestion"] = measure_ingestion(
                    client, distractors[:: len(distractors) // INGESTED], scratch
                )
            yield figures


@click.command(help=__doc__)
@click.option("--up-to", default=SIZES[-1], show_default=True, help="The largest catalog, in images.")
@click.option("--scratch", type=click.Path(exists=True, file_okay=False), help="A folder on a real disk.")
@click.option("--json", "report", type=Path, help="Where to write the figures.")
@click.option("--plot", "picture", type=Path, default=ROOT / "docs" / "images" / "search-time.png")
def main(up_to: int, scratch: str | None, report: Path | None, picture: Path) -> None:
    measured = []
    with tempfile.TemporaryDirectory(prefix="packshot-scale-", dir=scratch) as folder:
        for figures in run(Path(folder), [size for size in SIZES if size <= up_to]):
            measured.append(
                json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}"))
            )
            print(json.dumps(measured[-1]), flush=True)
    if report:
        report.write_text(json.dumps(measured, indent=1) + "\n")
    plot(measured, picture)


if __name__ == "__main__":
    main()
