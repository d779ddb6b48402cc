"""An immutable piece of the inverted file: its layout, and how it is written and read.

A segment numbers its images by *slot*. Its postings are ordered by visual word, and those of one image
and word lie together, in the order of the image's features. A posting is a 64-bit Hamming code, a
32-bit *tag* (slot << 8 | angle) and a 16-bit colour word. The postings are cut into *parts* of equal size,
one LMDB value each, which holds all its codes, then all its tags, then all its colour words: the default
scan reads every code of a word, but few tags and no colours.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import CatalogError
from packshot.proto.packing import pack, unpack
from packshot.shards import keys
from packshot.shards.records import MAX_FEATURES
from packshot.shards.transaction import DamageError, Transaction, parsing

ANGLE_BITS = 8
ANGLE_MASK = (1 << ANGLE_BITS) - 1
POSTING_BYTES = 14
# Parts of 14 MB. LMDB needs a free run of pages for each value, and equal values fit each other's holes.
PART_BITS = 20
SPARSE_SHARE = 1 / 16  # a segment with more of the words has a start for each: larger, but quicker
PADDING = 64  # bytes at the end of a part, since the scan reads codes eight at a time


@dataclass(frozen=True)
class ImageTable:
    """A segment's images by slot, sorted by product number."""

    products: NDArray[np.int64]
    images: NDArray[np.uint64]  # image ids as numbers
    feature_counts: NDArray[np.uint16]
    norms: NDArray[np.float64]  # of the word histograms
    embedded: NDArray[np.bool_]  # which images have an embedding
    signatures: NDArray[np.uint64]  # (images, 2); zero without an embedding

    def __len__(self) -> int:
        return len(self.products)

    def slots_of(self, products: NDArray[np.int64]) -> NDArray[np.int64]:
        """The slots of all the images of these products, live or not."""
        first = self.products.searchsorted(products, "left")
        counts = self.products.searchsorted(products, "right") - first
        slots: NDArray[np.int64] = np.repeat(first - (counts.cumsum() - counts), counts)
        return slots + np.arange(len(slots))


@dataclass(frozen=True)
class Postings:
    words: NDArray[np.uint32]
    codes: NDArray[np.uint64]
    tags: NDArray[np.uint32]
    colours: NDArray[np.uint16]


@dataclass(frozen=True)
class Directory:
    """Where each word's postings lie."""

    words: NDArray[np.uint32] | None  # a small segment lists the words that it has; None stands for all
    starts: NDArray[np.uint32]  # one for each of those words, and then the number of postings

    def start_of(self, words: NDArray[np.integer]) -> NDArray[np.uint32]:
        """A word's postings end at the start of the next word, which may be one past the vocabulary."""
        return self.starts.take(words if self.words is None else self.words.searchsorted(words))


class Parts:
    """A segment's postings, in place in LMDB's map.

    LMDB never moves a large value that is not rewritten, so these views may be used in any read
    transaction that lists the segment, and in no other.
    """

    def __init__(self, transaction: Transaction, number: int, postings: int, bits: int) -> None:
        self.bits = bits
        self._codes: list[NDArray[np.uint64]] = []
        self._tags: list[NDArray[np.uint32]] = []
        self._colours: list[NDArray[np.uint16]] = []
        for part, first in enumerate(range(0, postings, 1 << bits)):
            count = min(1 << bits, postings - first)
            stored = transaction.require(keys.postings(number, part))
            if len(stored) != count * POSTING_BYTES + PADDING:
                raise DamageError(f"a part of segment {number} has the wrong size")
            # A value below a page lies among other keys, and moves whenever one of them is written.
            content = stored if len(stored) >= 1 << 16 else bytes(stored)
            self._codes.append(np.frombuffer(content, "<u8", count))
            self._tags.append(np.frombuffer(content, "<u4", count, offset=8 * count))
            self._colours.append(np.frombuffer(content, "<u2", count, offset=12 * count))
        # (parts, 3): the addresses of each part's codes, tags and colour words, for the kernels
        self.addresses = np.array(
            [
                [column.ctypes.data for column in part]
                for part in zip(self._codes, self._tags, self._colours, strict=True)
            ],
            np.int64,
        ).reshape(-1, 3)

    def codes(self, start: int, stop: int) -> NDArray[np.uint64]:
        return np.concatenate(
            [np.empty(0, np.uint64), *(self._codes[p][s] for p, s in self._cut(start, stop))]
        )

    def tags(self, start: int, stop: int) -> NDArray[np.uint32]:
        return np.concatenate(
            [np.empty(0, np.uint32), *(self._tags[p][s] for p, s in self._cut(start, stop))]
        )

    def colours(self, start: int, stop: int) -> NDArray[np.uint16]:
        return np.concatenate(
            [np.empty(0, np.uint16), *(self._colours[p][s] for p, s in self._cut(start, stop))]
        )

    def _cut(self, start: int, stop: int) -> Iterator[tuple[int, slice]]:
        for part in range(start >> self.bits, ((stop - 1) >> self.bits) + 1):
            first = part << self.bits
            yield part, slice(max(start - first, 0), stop - first)


class Segment:
    """A stored segment. Everything that a kernel indexes by is checked here, once."""

    def __init__(self, transaction: Transaction, number: int, vocabulary: int) -> None:
        self.number = number
        what = f"the header of segment {number}"
        with parsing(what):
            header = unpack(transaction.require(keys.segment_header(number)))
            self.table = ImageTable(*(header[column.name] for column in fields(ImageTable)))
            self.directory = Directory(header["words"], header["starts"])
            self._part_bits = int(header["part_bits"])
            if not (1 <= self._part_bits <= 30 and _is_sound(self.table, self.directory, vocabulary)):
                raise DamageError(f"{what} contradicts itself")
        self._parts: Parts | None = None

    def parts(self, transaction: Transaction) -> Parts:
        """Looked up on first use, which touches all their pages: a writer has no need of them."""
        if self._parts is None:
            self._parts = Parts(transaction, self.number, int(self.directory.starts[-1]), self._part_bits)
        return self._parts

    def slots_in(self, tags: NDArray[np.uint32]) -> NDArray[np.uint32]:
        slots = tags >> np.uint32(ANGLE_BITS)
        if slots.max(initial=0) >= len(self.table):
            raise self.stray_posting()
        return slots

    def stray_posting(self) -> CatalogError:
        return DamageError(f"a posting of segment {self.number} names no image")


def _is_sound(table: ImageTable, directory: Directory, vocabulary: int) -> bool:
    words, starts = directory.words, directory.starts
    images = len(table)
    expected: list[tuple[NDArray[np.generic], type, tuple[int, ...]]] = [
        (table.products, np.int64, (images,)),
        (table.images, np.uint64, (images,)),
        (table.feature_counts, np.uint16, (images,)),
        (table.norms, np.float64, (images,)),
        (table.embedded, np.bool_, (images,)),
        (table.signatures, np.uint64, (images, 2)),
        (starts, np.uint32, ((vocabulary if words is None else len(words)) + 1,)),
    ]
    return bool(
        all(array.dtype == dtype and array.shape == shape for array, dtype, shape in expected)
        and (words is None or (words.dtype == np.uint32 and words.ndim == 1 and _is_sorted(words)))
        and _is_sorted(table.products)
        and _is_sorted(starts)
        and table.feature_counts.max(initial=0) <= MAX_FEATURES
        and starts[0] == 0
        and starts[-1] == table.feature_counts.sum()
    )


def _is_sorted(values: NDArray[np.integer]) -> bool:
    return bool((values[:-1] <= values[1:]).all())


def order_by_word(words: NDArray[np.uint32]) -> NDArray[np.intp]:
    """A stable order. NumPy sorts 16-bit numbers by radix, several times faster than wider ones."""
    if len(words) and np.ptp(words) < 1 << 16:
        return np.argsort((words - words.min()).astype(np.uint16), kind="stable")
    return words.argsort(kind="stable")


def word_ranges(directories: Sequence[Directory], vocabulary: int) -> Iterator[NDArray[np.uint32]]:
    """Cuts the vocabulary into runs with about a part's postings each, to work on in bounded memory.

    Each run is an array of its words, and then the next run's first word.
    """
    words = np.arange(vocabulary + 1, dtype=np.uint32)
    before = np.zeros(vocabulary + 1, np.int64)
    for directory in directories:
        before += directory.start_of(words)
    cuts = before.searchsorted(np.arange(0, before[-1], 1 << PART_BITS))
    for first, stop in pairwise(np.unique([*cuts, vocabulary])):
        yield words[first : stop + 1]


class SegmentWriter:
    """Writes a segment as its postings arrive, holding little more than one part."""

    def __init__(self, number: int, vocabulary: int, put: Callable[[bytes, bytes], object]) -> None:
        self._number = number
        self._vocabulary = vocabulary
        self._put = put
        self._parts = 0
        self._codes = np.empty(0, np.uint64)
        self._tags = np.empty(0, np.uint32)
        self._colours = np.empty(0, np.uint16)
        self._words = [np.empty(0, np.uint32)]
        self._starts = [np.empty(0, np.int64)]
        self.postings = 0

    def append(self, postings: Postings) -> None:
        """Takes postings in any order of words, but all of higher words than in earlier calls."""
        if not len(postings.words):
            return
        order = order_by_word(postings.words)
        words = postings.words[order]
        starts = np.concatenate([[0], np.flatnonzero(words[1:] != words[:-1]) + 1])
        self._words.append(words[starts])
        self._starts.append(starts + self.postings)
        self.postings += len(words)
        self._codes = np.concatenate([self._codes, postings.codes[order]])
        self._tags = np.concatenate([self._tags, postings.tags[order]])
        self._colours = np.concatenate([self._colours, postings.colours[order]])
        while len(self._codes) >= 1 << PART_BITS:
            self._write_part()

    def finish(self, table: ImageTable) -> None:
        if len(self._codes):
            self._write_part()
        starts = np.concatenate([*self._starts, [self.postings]]).astype(np.uint32)
        words = np.concatenate(self._words)
        directory = Directory(words, starts)
        if len(words) > SPARSE_SHARE * self._vocabulary:
            directory = Directory(None, directory.start_of(np.arange(self._vocabulary + 1, dtype=np.uint32)))
        header = {**vars(table), **vars(directory), "part_bits": PART_BITS}
        self._put(keys.segment_header(self._number), pack(header))

    def _write_part(self) -> None:
        size, columns = 1 << PART_BITS, (self._codes, self._tags, self._colours)
        content = b"".join([*(column[:size].data for column in columns), bytes(PADDING)])
        self._put(keys.postings(self._number, self._parts), content)
        self._codes, self._tags, self._colours = self._codes[size:], self._tags[size:], self._colours[size:]
        self._parts += 1
