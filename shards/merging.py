"""Merges segments in the background, while searches and writes go on.

The new segment is stored a part a transaction, unseen. One more transaction lists it in the place of its
sources, with the deletes that arrived meanwhile. What no manifest lists is swept away: the sources, and
whatever a crashed merge left behind.
"""

import fcntl
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import CatalogError, CatalogReplacedError
from packshot.shards import keys
from packshot.shards.environment import Environment, storage_errors
from packshot.shards.merge_policy import plan_merge
from packshot.shards.segment import ANGLE_BITS, ANGLE_MASK, ImageTable, Postings, SegmentWriter, word_ranges
from packshot.shards.snapshot import (
    LiveSegment,
    Manifest,
    SegmentInfo,
    Snapshots,
    read_tombstones,
    write_tombstones,
)
from packshot.shards.transaction import DamageError, Transaction

LOCK_FILE = "merge.lock"
# LMDB lists the pages that a commit freed in one record, which each later commit that takes from it
# writes again. Freeing a little at a time keeps that record, and so one small write, cheap.
SWEPT_AT_ONCE = 32 << 20  # bytes

_DROPPED = np.uint32(0xFFFFFF)  # in the place of a dead image's new slot
_log = logging.getLogger(__name__)


class Merger:
    """Runs a thread for as long as there is something to merge.

    It is no daemon: a process finishes its merges before it exits, so short-lived writers leave no
    pile of segments.
    """

    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._lock = threading.Lock()  # taken directly: Ctrl-C can leave a Condition locked
        self._state = threading.Condition(self._lock)
        self._running = False
        self._wanted = False

    def wake(self) -> None:
        with self._lock:
            self._wanted = True
            if not self._running:
                threading.Thread(target=self._run, name="packshot-merge", daemon=False).start()
                self._running = True

    def wait(self) -> None:
        with self._lock:
            self._state.wait_for(lambda: not self._running)

    def _run(self) -> None:
        while self._take_request():
            try:
                while merge_once(self._snapshots):
                    pass
            except CatalogReplacedError:
                pass  # nobody will read these segments again
            except Exception as error:  # such as a full disk; nothing is lost
                _log.warning(
                    "Merging segments failed, and is tried again after the next write: %s",
                    error,
                    exc_info=not isinstance(error, CatalogError),
                )

    def _take_request(self) -> bool:
        with self._lock:
            self._running, self._wanted = self._wanted, False
            self._state.notify_all()
            return self._running


def merge_once(snapshots: Snapshots) -> bool:
    """False if there is nothing to do, or if another process is at it: that one looks again when done."""
    environment = snapshots.environment
    with environment.read() as transaction:
        if not plan_merge(Manifest.read(transaction).segments):
            return False
    with _sole_merger(environment) as alone:
        if alone:
            environment.forget_dead_readers()
            _sweep(environment)
            _merge_planned(snapshots)
            _sweep(environment)
    return alone


@contextmanager
def _sole_merger(environment: Environment) -> Iterator[bool]:
    """The system drops this lock when its holder dies."""
    with storage_errors(environment.path), (environment.path / LOCK_FILE).open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
            return
        try:
            yield True
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a forked worker shares the file


def _merge_planned(snapshots: Snapshots) -> None:
    environment = snapshots.environment

    def put(key: bytes, value: bytes) -> None:
        environment.write(lambda transaction: transaction.put(key, value))

    number = environment.write(_take_number)
    with snapshots.read() as snapshot:
        planned = plan_merge([live.info for live in snapshot.segments])
        sources = [live for live in snapshot.segments if live.info in planned]
        if not sources:
            return
        table, new_slots = _merge_tables(sources)
        writer = SegmentWriter(number, snapshots.vocabulary, put)
        if len(table):
            for words in word_ranges([live.segment.directory for live in sources], snapshots.vocabulary):
                writer.append(_live_postings(snapshot.transaction, sources, new_slots, words))
            writer.finish(table)
    moves = {live.info.number: slots for live, slots in zip(sources, new_slots, strict=True)}
    merged = SegmentInfo(number, len(table), writer.postings)
    environment.write(lambda transaction: _publish(transaction, merged, moves))


def _take_number(transaction: Transaction) -> int:
    manifest = Manifest.read(transaction)
    number = manifest.take_number()
    manifest.write(transaction)
    return number


def _merge_tables(sources: Sequence[LiveSegment]) -> tuple[ImageTable, list[NDArray[np.uint32]]]:
    """The live images, and for each source the new slot of each old one."""
    tables = [live.segment.table for live in sources]
    products = np.concatenate([table.products for table in tables])
    kept = np.flatnonzero(~np.concatenate([live.dead for live in sources]))
    kept = kept[products[kept].argsort(kind="stable")]
    new_slots = np.full(len(products), _DROPPED)
    new_slots[kept] = np.arange(len(kept))
    columns = zip(*(vars(table).values() for table in tables), strict=True)
    merged = ImageTable(*(np.concatenate(column)[kept] for column in columns))
    return merged, np.split(new_slots, np.cumsum([len(table) for table in tables[:-1]], dtype=np.int64))


def _live_postings(
    transaction: Transaction,
    sources: Sequence[LiveSegment],
    new_slots: Sequence[NDArray[np.uint32]],
    words: NDArray[np.uint32],
) -> Postings:
    """The sources' postings of one run of words, with their new slots."""
    pieces = []
    for live, slots in zip(sources, new_slots, strict=True):
        parts, starts = live.segment.parts(transaction), live.segment.directory.start_of(words)
        span = int(starts[0]), int(starts[-1])
        old_tags = parts.tags(*span)
        moved = slots.take(live.segment.slots_in(old_tags))
        piece: list[NDArray[Any]] = [
            np.repeat(words[:-1], np.diff(starts)),
            parts.codes(*span),
            moved << ANGLE_BITS | old_tags & ANGLE_MASK,
            parts.colours(*span),
        ]
        pieces.append([column[moved != _DROPPED] for column in piece] if live.info.dead else piece)
    return Postings(*(np.concatenate(column) for column in zip(*pieces, strict=True)))


def _publish(transaction: Transaction, merged: SegmentInfo, moves: dict[int, NDArray[np.uint32]]) -> None:
    """`moves` holds the new slots by the number of their source."""
    manifest = Manifest.read(transaction)
    sources = [info for info in manifest.segments if info.number in moves]
    if len(sources) != len(moves):
        raise DamageError("a segment went away during its merge")
    manifest.segments = [info for info in manifest.segments if info.number not in moves]
    if merged.images:
        dead = np.zeros(merged.images, np.bool_)
        for info in sources:
            slots = moves[info.number][read_tombstones(transaction, info)]
            dead[slots[slots != _DROPPED]] = True
        manifest.segments.append(write_tombstones(transaction, merged, dead))
    manifest.write(transaction)


def _sweep(environment: Environment) -> None:
    with environment.read() as transaction:
        listed = {info.number for info in Manifest.read(transaction).segments}
        unlisted = [key for key in transaction.keys(keys.SEGMENTS) if keys.segment_number(key) not in listed]

    def delete_some(transaction: Transaction) -> None:
        goal = transaction.used_bytes() - SWEPT_AT_ONCE
        while unlisted and transaction.used_bytes() > goal:
            transaction.delete(unlisted.pop())

    while unlisted:
        environment.write(delete_some)
