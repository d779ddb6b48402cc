"""What a scan is compared with: faiss over the same lists and codes, and the speed of memory."""

import time
from dataclasses import dataclass

import faiss
import numpy as np
from numpy.typing import NDArray

from packshot.shards.interface import ScanQuery
from packshot.shards.scan import probes_of
from packshot.shards.segment import word_ranges
from packshot.shards.snapshot import Snapshot
from packshot.vision.jit import kernel


@dataclass(frozen=True)
class FaissQuery:
    """One row for each feature and word, since the code differs from word to word."""

    codes: NDArray[np.uint8]  # (n, 8)
    lists: NDArray[np.int64]  # (n, 1)
    radius: int


class FaissPeer:
    """`IndexBinaryIVF` in memory, on one thread as the scan is.

    It is told which lists to visit, in the order of words, and only finds the matches: it scores nothing.
    """

    def __init__(self, snapshot: Snapshot, words: int) -> None:
        faiss.omp_set_num_threads(1)
        self._words = words
        self._index = faiss.IndexBinaryIVF(faiss.IndexBinaryFlat(64), 64, words)
        self._index.is_trained = True
        self._index.nprobe = 1
        segments = [live.segment for live in snapshot.segments]
        for run in word_ranges([segment.directory for segment in segments], words):
            starts = [segment.directory.start_of(run).tolist() for segment in segments]
            lists = []
            for segment, own in zip(segments, starts, strict=True):
                codes = segment.parts(snapshot.transaction).codes(own[0], own[-1])
                lists.append(np.split(codes, np.subtract(own[1:-1], own[0]).astype(int)))
            for word, *pieces in zip(run[:-1].tolist(), *lists, strict=True):
                self._add(word, np.concatenate(pieces))

    def prepare(self, query: ScanQuery) -> FaissQuery:
        probes = probes_of(query, self._words)
        codes, lists = probes.codes.view(np.uint8).reshape(-1, 8), probes.words.astype(np.int64)[:, None]
        return FaissQuery(codes, lists, query.max_distance + 1)  # its radius is exclusive

    def count_matches(self, query: FaissQuery) -> int:
        limits, _, _ = self._index.range_search_preassigned(query.codes, query.radius, query.lists, None)
        return int(limits[-1])

    def _add(self, word: int, codes: NDArray[np.uint64]) -> None:
        ids = np.arange(self._index.ntotal, self._index.ntotal + len(codes))
        self._index.invlists.add_entries(
            word, len(codes), faiss.swig_ptr(ids), faiss.swig_ptr(codes.view(np.uint8))
        )
        self._index.ntotal += len(codes)


def read_bandwidth() -> float:
    """Bytes a second that one core reads from 1 GB of memory, at best."""
    values = np.ones(1 << 27, np.int64)
    best = np.inf
    for streams in (1, 4):
        for _ in range(6):
            started = time.perf_counter()
            _sum_streams(values.reshape(streams, -1))
            best = min(best, time.perf_counter() - started)
    return values.nbytes / best


@kernel
def _sum_streams(rows: NDArray[np.int64]) -> int:
    """Reads the rows side by side, since several streams can keep more loads in flight than one."""
    total = 0
    for first in range(0, rows.shape[1], 128):
        for row in range(len(rows)):
            block = rows[row, first : first + 128]
            for i in range(128):
                total += block[i]
    return total
