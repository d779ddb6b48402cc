"""Searches a second through gRPC on all cores, beside two peers, in one run.

    python ops/benchmarks/throughput.py

The clients share the cores with `packshot serve`. The peers run in this process, with no server to pay for.
"""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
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
ROUNDS = 5
SLOW_SAMPLE = 60  # photos, of the sets on which most need the model
NEURAL = "SigLIP2 + faiss"


def one_round(search: Search, photos: Sequence[Labelled], callers: int) -> tuple[float, float, float]:
    """Searches a second, p95 in ms, and top-1."""

    def timed(photo: Labelled) -> tuple[bool, float]:
        started = time.perf_counter()
        return search(photo.path) == photo.product_id, 1000 * (time.perf_counter() - started)

    started = time.perf_counter()
    with ThreadPoolExecutor(callers) as pool:
        right, times = zip(*pool.map(timed, photos), strict=True)
    return len(photos) / (time.perf_counter() - started), np.percentile(times, 95), np.mean(right)


class Served:
    def __init__(self, shop: Client) -> None:
        self._shop = shop
        self.needed_model: list[bool] = []

    def __call__(self, path: Path) -> str:
        result = self._shop.search(path)
        self.needed_model.append("model" in result.timings_ms)
        return next((candidate.product_id for candidate in result.candidates), "")


def compare(
    title: str, photos: Sequence[Labelled], others: dict[str, Search], folders: dict[str, Path]
) -> None:
    """The systems take turns, since a shared machine's speed drifts. Each counts with its median round."""
    with ExitStack() as stack:
        served = {}
        for name, folder in folders.items():
            address, _ = stack.enter_context(server(folder))
            served[name] = Served(stack.enter_context(Client.connect(address)))
        systems = others | served
        # A server gets twice the callers, so that no core waits for one.
        rounds = [
            [one_round(search, photos, CORES * (1 + (name in served))) for name, search in systems.items()]
            for _ in range(ROUNDS)
        ]
    for name, (rate, p95, top1) in zip(systems, np.median(rounds, axis=0), strict=True):
        right = f", top-1 {top1:.1%}" if photos[0].product_id else ""
        model = f", {np.mean(served[name].needed_model):.1%} needed the model" if name in served else ""
        print(
            f"{title} ({len(photos)}), {name}: {rate:.1f} a second, p95 {p95:.0f} ms{right}{model}",
            flush=True,
        )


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
    with scratch_catalogs() as default, scratch_catalogs("none") as without:

        def folders(name: str, half: bool = False) -> dict[str, Path]:
            return {"Packshot": default.folder(name, half), "without a model": without.folder(name, half)}

        compare("covers", covers, peers(covers), folders("covers"))
        compare("packages", sample(queries("packages")), {}, folders("packages"))
        compare("absent", sample(absent), {}, folders("covers", half=True))


if __name__ == "__main__":
    main()
