"""The fast path against SIFT + FLANN + RANSAC on `covers` with distractors, file to result, in one run.

python ops/benchmarks/search_speed.py
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from sets import Labelled, labelled, manifests, queries
from sift_peer import PeerSetting, Sift, SiftPeer, opencv_sift

from packshot.client import Client
from packshot.vision.decode import Photo
from packshot.vision.features import extract_features
from packshot.vision.resize import fit

Search = Callable[[Path], str]  # a photo's best product

PEER_ACCURACY = 0.97
PEER_CATALOG = 256, 300  # side and features; at 320 px and 500 the peer is slower and no more accurate
PEER_VIEWS = [(224, 200), (256, 150), (256, 200), (256, 300), (288, 200), (320, 150), (320, 200)]
PEER_CHECKS = (16, 32, 64)
PEER_RATIOS = (0.7, 0.8)
FINALISTS = 3  # the peer's fastest settings in the sweep are timed properly, each on one and on all threads
TURN = 33  # photos that one system searches before the next takes over


@dataclass(frozen=True)
class Measured:
    top1: float
    median_ms: float
    p95_ms: float

    def __str__(self) -> str:
        return f"top-1 {self.top1:.1%}, median {self.median_ms:.1f} ms, p95 {self.p95_ms:.1f} ms"


def side_by_side(systems: dict[str, tuple[Search, int]], photos: Sequence[Labelled]) -> dict[str, Measured]:
    """Each system with its number of OpenCV threads. They take turns, so that drift hits all alike."""
    outcomes: dict[str, list[tuple[bool, float]]] = {name: [] for name in systems}
    for first, (name, (search, threads)) in product(range(0, len(photos), TURN), systems.items()):
        cv2.setNumThreads(threads)
        search(photos[first - 1].path)  # warm-up
        for photo in photos[first : first + TURN]:
            started = time.perf_counter()
            answer = search(photo.path)
            outcomes[name].append((answer == photo.product_id, 1000 * (time.perf_counter() - started)))
    return {
        name: Measured(
            statistics.mean(right for right, _ in each), *np.percentile([ms for _, ms in each], [50, 95])
        )
        for name, each in outcomes.items()
    }


def fastest_peer_settings(peer: SiftPeer, photos: Sequence[Labelled]) -> list[PeerSetting]:
    cv2.setNumThreads(1)
    passed = {}
    for side, features in PEER_VIEWS:
        started = time.thread_time()
        found = [opencv_sift(photo.path, side, features) for photo in photos]
        extracting = time.thread_time() - started
        for checks, ratio in product(PEER_CHECKS, PEER_RATIOS):
            setting, started = PeerSetting(side, features, checks, ratio, verified=3), time.thread_time()
            answers = [peer.best(sift, setting) for sift in found]
            if (
                np.mean([a == photo.product_id for a, photo in zip(answers, photos, strict=True)])
                >= PEER_ACCURACY
            ):
                passed[setting] = extracting + time.thread_time() - started
    return sorted(passed, key=passed.__getitem__)[:FINALISTS]


def packshot_features(path: Path, side: int, features: int) -> Sift:
    """OpenCV doubles the picture first; 1.25 times the side gives the kernel its usual view."""
    side = side * 5 // 4
    found = extract_features(fit(Photo(path.read_bytes()).pixels(side), side), features)
    return found.keypoints[:, :2], found.descriptors


def compare_features(opencv: SiftPeer, setting: PeerSetting, photos: Sequence[Labelled]) -> None:
    """The same peer with only its features swapped: is the kernel worth having?"""
    swapped = SiftPeer(labelled(*manifests("covers")), *PEER_CATALOG, packshot_features)
    for name, extract, peer in (
        ("OpenCV SIFT", opencv_sift, opencv),
        ("our kernel", packshot_features, swapped),
    ):
        cv2.setNumThreads(1)
        started = time.thread_time()
        found = [extract(photo.path, setting.side, setting.features) for photo in photos]
        ms = 1000 * (time.thread_time() - started) / len(photos)
        top1 = np.mean(
            [peer.best(sift, setting) == p.product_id for sift, p in zip(found, photos, strict=True)]
        )
        print(f"{name} in the peer: top-1 {top1:.1%}, {ms:.1f} ms for decoding and features")


def top_product(shop: Client, path: Path) -> str:
    return next((candidate.product_id for candidate in shop.search(path).candidates), "")


def main() -> None:
    threads, photos = cv2.getNumThreads(), queries("covers")
    peer = SiftPeer(labelled(*manifests("covers")), *PEER_CATALOG)
    settings = fastest_peer_settings(peer, photos)
    compare_features(peer, settings[0], photos)
    for name in ("covers", "packages"):
        with tempfile.TemporaryDirectory() as folder, Client.open(folder, model="none") as shop:
            shop.ingest(manifests(name))
            systems: dict[str, tuple[Search, int]] = {"Packshot": (partial(top_product, shop), threads)}
            for setting, count in product(settings if name == "covers" else [], {1, threads}):
                systems[f"{setting} on {count} threads"] = partial(peer.search, setting=setting), count
            measured = side_by_side(systems, queries(name))
        for system, figures in measured.items():
            print(f"{name}, {system}: {figures}")
        ours = measured.pop("Packshot")
        if measured:
            print(
                f"ratio of medians: {min(each.median_ms for each in measured.values()) / ours.median_ms:.2f}"
            )


if __name__ == "__main__":
    main()
