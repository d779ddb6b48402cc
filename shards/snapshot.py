"""Which segments a shard has at one moment, and which of their images are deleted."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from packshot.proto.packing import pack, unpack
from packshot.shards import keys
from packshot.shards.environment import Environment
from packshot.shards.segment import Segment
from packshot.shards.transaction import DamageError, Transaction, parsing


class SegmentInfo(NamedTuple):
    number: int  # never used twice
    images: int  # the dead ones too
    postings: int
    dead: int = 0

    @property
    def live(self) -> int:
        return self.images - self.dead


@dataclass
class Manifest:
    products: int = 0
    next_number: int = 0  # for a product or a segment
    segments: list[SegmentInfo] = field(default_factory=list)

    @classmethod
    def read(cls, transaction: Transaction) -> Manifest:
        with parsing("the list of segments"):
            stored = unpack(transaction.require(keys.MANIFEST))
            segments = [SegmentInfo(*map(int, info)) for info in stored["segments"]]
            return cls(int(stored["products"]), int(stored["next_number"]), segments)

    def write(self, transaction: Transaction) -> None:
        transaction.put(keys.MANIFEST, pack(vars(self)))

    def take_number(self) -> int:
        self.next_number += 1
        return self.next_number - 1


def read_tombstones(transaction: Transaction, info: SegmentInfo) -> NDArray[np.bool_]:
    """(images,): which slots are dead, as a fresh array."""
    if not info.dead:
        return np.zeros(info.images, np.bool_)
    bits = np.frombuffer(transaction.require(keys.tombstones(info.number)), np.uint8)
    dead = np.unpackbits(bits, count=info.images).view(np.bool_)
    if np.count_nonzero(dead) != info.dead:
        raise DamageError(f"the tombstones of segment {info.number} do not add up")
    return dead


def write_tombstones(transaction: Transaction, info: SegmentInfo, dead: NDArray[np.bool_]) -> SegmentInfo:
    """Returns what the manifest must now say of the segment."""
    transaction.put(keys.tombstones(info.number), np.packbits(dead).tobytes())
    return info._replace(dead=int(np.count_nonzero(dead)))


@dataclass(frozen=True)
class LiveSegment:
    info: SegmentInfo
    segment: Segment
    dead: NDArray[np.bool_]  # by slot; shared between threads, so never changed


@dataclass(frozen=True)
class Snapshot:
    transaction: Transaction
    segments: list[LiveSegment]


class Snapshots:
    """Hands all readers the same loaded segments, and after a commit loads only what it changed.

    Each reader has a short transaction of its own. None stays open between searches, so an idle process
    never keeps a writer from reusing pages.
    """

    def __init__(self, environment: Environment, vocabulary: int) -> None:
        self.environment = environment
        self.vocabulary = vocabulary
        self._latest: tuple[int, list[LiveSegment]] = (-1, [])  # with the id of the commit

    @contextmanager
    def read(self) -> Iterator[Snapshot]:
        with self.environment.read() as transaction:
            commit, segments = self._latest
            if commit != transaction.id():
                known = {live.info.number: live for live in segments}
                infos = Manifest.read(transaction).segments
                segments = [self._load(transaction, info, known.get(info.number)) for info in infos]
                if transaction.id() > self._latest[0]:  # a lost race only costs the next reader a reload
                    self._latest = (transaction.id(), segments)
            yield Snapshot(transaction, segments)

    def _load(self, transaction: Transaction, info: SegmentInfo, known: LiveSegment | None) -> LiveSegment:
        if known and known.info == info:  # tombstones are only ever added, so their count tells
            return known
        segment = known.segment if known else Segment(transaction, info.number, self.vocabulary)
        if len(segment.table) != info.images:
            raise DamageError(f"segment {info.number} has the wrong number of images")
        return LiveSegment(info, segment, read_tombstones(transaction, info))
