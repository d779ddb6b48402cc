"""Catalogs for the papers' benchmarks, with features and embeddings cached by a hash of the pixels.

Delete the cache after changing a detector, the proposals or the model's code.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from embedding_cache import cached_embeddings
from sets import CACHE

from packshot.client.sources import read_source
from packshot.cluster.catalog import open_shards, read_values
from packshot.cluster.coordinator import Coordinator
from packshot.cluster.records import Recorder
from packshot.proto.packing import pack, unpack
from packshot.proto.requests import CatalogOptions, Row
from packshot.vision.codebook import Codebook
from packshot.vision.detectors import Detector
from packshot.vision.features import Features
from packshot.vision.presets import NO_MODEL
from packshot.vision.resize import Pixels


def remembered(kind: str, pixels: Pixels, compute: Callable[[], Any]) -> Any:
    name = hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()[:24]
    path = CACHE / "papers" / kind / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{id(pixels)}")
        draft.write_bytes(pack(compute()))
        draft.rename(path)
    return unpack(path.read_bytes())


def cached_detector(detector: Detector) -> Detector:
    def extract(pixels: Pixels, limit: int) -> Features:
        stored = remembered(f"{detector.name}-{limit}", pixels, lambda: vars(detector.extract(pixels, limit)))
        return Features(**{name: array.copy() for name, array in stored.items()})

    return replace(detector, extract=extract)


def rows_of(*manifests: Path) -> list[Row]:
    return [row for manifest in manifests for row in read_source(manifest) if isinstance(row, Row)]


@contextmanager
def catalog_of(rows: Sequence[Row], options: CatalogOptions) -> Iterator[Coordinator]:
    """An ordinary catalog in a temporary folder, whose detector and model use the cache."""
    with TemporaryDirectory() as folder, cached_embeddings():
        shards = open_shards(Path(folder), True, options)
        recorder = Recorder(read_values(shards[0]))
        recorder.codebook = replace(recorder.codebook, detector=cached_detector(recorder.detector))
        with closing(Coordinator(shards, recorder)) as catalog:
            failures = catalog.ingest(rows, lambda _: None).failures
            assert not failures, failures
            yield catalog


@contextmanager
def catalog_with(codebook: Codebook, rows: Sequence[Row]) -> Iterator[Coordinator]:
    """The same without a model, and with a vocabulary such as `packshot train` writes."""
    with TemporaryDirectory() as folder:
        file = Path(folder) / "trained.npz"
        file.write_bytes(codebook.to_bytes())
        with catalog_of(rows, CatalogOptions(model=NO_MODEL, vocabulary=file)) as catalog:
            yield catalog
