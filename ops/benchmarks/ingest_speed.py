"""Ingestion without a model against a plain loop of cv2.imread, SIFT and faiss, on all cores, in one run.

    python ops/benchmarks/ingest_speed.py [--with-model 2000]

Or the ingestion of so many images with the default model, against that model alone.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import cv2
import faiss
import numpy as np
from model_speed import rate
from sets import DATA, labelled
from sift_peer import opencv_sift

from packshot.client import Client
from packshot.cluster.records import product_picture
from packshot.vision.decode import Photo
from packshot.vision.model import Model
from packshot.vision.model_files import identify
from packshot.vision.presets import DEFAULT

SIDE, FEATURES = 256, 300  # the least with which the peer still recognises 97% of `covers`
BRANCHES, WORDS, BEAM = 256, 65_536, 4  # a vocabulary tree like ours; a flat search would take far longer
ROUNDS = 3
MODEL_SAMPLE = 10  # the model alone sees one picture in so many


def peer_vocabulary(paths: Sequence[Path]) -> faiss.Index:
    """Words are sampled descriptors: assigning to them takes as long as to trained ones."""
    sample = np.concatenate([opencv_sift(path, SIDE, FEATURES)[1] for path in paths[:300]])[:WORDS]
    index = faiss.index_factory(128, f"PCA64,IVF{BRANCHES},Flat")
    index.train(sample)
    index.add(sample)
    faiss.extract_index_ivf(index).nprobe = BEAM
    return index


def peer_rate(paths: Sequence[Path], vocabulary: faiss.Index) -> float:
    """Images a second. It stores nothing."""

    def words(path: Path) -> None:
        faiss.omp_set_num_threads(1)
        vocabulary.search(opencv_sift(path, SIDE, FEATURES)[1], 1)

    threads, started = cv2.getNumThreads(), time.perf_counter()
    cv2.setNumThreads(1)  # one image a core is faster than all cores on each
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(words, paths))
    cv2.setNumThreads(threads)
    return len(paths) / (time.perf_counter() - started)


def our_rate(source: Path | Sequence[Path], model: str | None = "none") -> float:
    """Images a second, from an empty folder to a closed catalog on disk."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        with Client.open(folder, model=model) as shop:
            images = shop.ingest(source).images
        return images / (time.perf_counter() - started)


def compare_with_model(paths: Sequence[Path]) -> None:
    """The model alone gets decoded pictures, before the ingestion and after."""
    assert DEFAULT.model
    model = Model(identify(DEFAULT.model))
    pictures = [product_picture(Photo(path.read_bytes()), None) for path in paths[::MODEL_SAMPLE]]
    our_rate(paths[:4], None)  # loads the model and the kernels
    before, ours, after = rate(model.embed, pictures), our_rate(paths, None), rate(model.embed, pictures)
    alone = statistics.harmonic_mean([before, after])
    print(f"{ours:.1f} images a second, the model alone {alone:.1f}, ratio {ours / alone:.2f}")


@click.command(help=__doc__)
@click.option("--with-model", "count", type=int, metavar="IMAGES")
def main(count: int | None) -> None:
    manifests = [DATA / name / "catalog.csv" for name in ("distractors", "covers")]
    if count:
        return compare_with_model([item.path for item in labelled(manifests[0])][:count])
    vocabulary = peer_vocabulary([item.path for item in labelled(manifests[0])])
    our_rate(manifests[1])  # loads the kernels
    for manifest in manifests:
        paths = [item.path for item in labelled(manifest)]
        rounds = [(our_rate(manifest), peer_rate(paths, vocabulary)) for _ in range(ROUNDS)]
        ours, peer = (statistics.median(rates) for rates in zip(*rounds, strict=True))
        print(f"{manifest.parent.name}: {ours:.0f} images a second, peer {peer:.0f}, ratio {ours / peer:.2f}")


if __name__ == "__main__":
    main()
