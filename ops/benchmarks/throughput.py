"""Searches a second through gRPC on all cores, beside two peers, in one run.

    python ops/benchmarks/throughput.py

The clients share the cores with `packshot serve`. The peers run in this process, with no server to pay for.
"""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from catalogs import scratch_catalogs
from embedding_cache import cached_embeddings
from embedding_peer import EmbeddingPeer
from recognition_peers import MODELS, SIFT
from search_speed import PEER_CATALOG, Search, fastest_peer_settings
from servers import server
from sets import Labelled, labelled, manifests, queries
from sift_peer import SiftPeer

from packshot.client import Client
from packshot.client.sources import read_source
from packshot.proto.requests import Row

CORES = os.cpu_count() or 1
SLOW_SAMPLE = 60  # photos, of the sets on which most need the model
NEURAL = "SigLIP2 + faiss"


def measure(title: str, search: Search, photos: Sequence[Labelled], callers: int) -> None:
    def timed(photo: Labelled) -> tuple[bool, float]:
        started = time.perf_counter()
        return search(photo.path) == photo.product_id, 1000 * (time.perf_counter() - started)

    started = time.perf_counter()
    with ThreadPoolExecutor(callers) as pool:
        right, times = zip(*pool.map(timed, photos), strict=True)
    rate = len(photos) / (time.perf_counter() - started)
    top1 = f", top-1 {np.mean(right):.1%}" if photos[0].product_id else ""
    print(f"{title}: {rate:.1f} a second, p95 {np.percentile(times, 95):.0f} ms{top1}", flush=True)


def measure_served(title: str, folder: Path, photos: Sequence[Labelled]) -> None:
    needed_model: list[bool] = []

    def search(path: Path) -> str:
        result = shop.search(path)
        needed_model.append("model" in result.timings_ms)
        return next((candidate.product_id for candidate in result.candidates), "")

    with server(folder) as (address, _), Client.connect(address) as shop:
        measure(title, search, photos, 2 * CORES)  # so that no core waits for a caller
    print(f"  {np.mean(needed_model):.1%} of {len(photos)} needed the model")


def peers(photos: Sequence[Labelled]) -> dict[str, Search]:
    sift = SiftPeer(labelled(*manifests("covers")), *PEER_CATALOG)
    rows = [row for manifest in manifests("covers") for row in read_source(manifest) if isinstance(row, Row)]
    with cached_embeddings():
        neural = EmbeddingPeer(MODELS[NEURAL], rows)
    return {SIFT: partial(sift.search, setting=fastest_peer_settings(sift, photos)[0]), NEURAL: neural.best}


def sample(photos: Sequence[Labelled]) -> Sequence[Labelled]:
    return photos[:: len(photos) // SLOW_SAMPLE]


def main() -> None:
    covers = queries("covers")
    absent = [photo for photo in queries("covers", half=True) if not photo.product_id]
    cv2.setNumThreads(1)  # one photo a core is faster than all cores on each
    for name, search in peers(covers).items():
        measure(f"covers, {name}", search, covers, CORES)
    for model in (None, "none"):
        with scratch_catalogs(model) as catalogs:
            title = "without a model" if model else "with the default model"
            measure_served(f"covers, {title}", catalogs.folder("covers"), covers)
            measure_served(f"packages, {title}", catalogs.folder("packages"), sample(queries("packages")))
            measure_served(f"absent, {title}", catalogs.folder("covers", half=True), sample(absent))


if __name__ == "__main__":
    main()
