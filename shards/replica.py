"""One copy of a shard, and how the copies stay equal.

Replica 0 is the primary. It takes a write only while all replicas have the same last write, commits it,
and acknowledges it when the others have too. So every whole replica holds every acknowledged write, and
any may answer a read. One that finds another ahead of it copies the difference.

A replica is whole once its disk records the epoch that it was given. A repair gives a higher epoch to
the replacement, which therefore copies before it serves, and the replaced one stops when it hears of it.
"""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from packshot.proto.calls import LONGEST_WAIT, current_call
from packshot.proto.errors import CatalogNotFoundError, PackshotError, ShardUnavailableError, UnavailableError
from packshot.proto.packing import pack, unpack
from packshot.shards.contents import Contents, LocalContents, copy_products, differing_values
from packshot.shards.interface import SetValue, Write
from packshot.shards.journal import PREFIX, Journal
from packshot.shards.link import CONTENTS_METHODS, Link, ReplicaState
from packshot.shards.local import LocalShard

EPOCH = PREFIX + "epoch"  # the one value that differs between replicas; a shard without it has epoch 0
INCOMPLETE = -1
HEARTBEAT = 1.0  # seconds between looks at the other replicas
STATE_TIMEOUT = 3.0

# Makes an empty shard in a folder, with the given values.
Creator = Callable[[Path, Mapping[str, bytes]], LocalShard]

_log = logging.getLogger("packshot")


class Replica:
    """Implements `Peer`. `peers` are links to the shard's other replicas."""

    def __init__(
        self, path: Path, index: int, epochs: Sequence[int], peers: Sequence[Link], create: Creator
    ) -> None:
        self._path, self._index, self._peers, self._create = path, index, peers, create
        self._epoch, self._epochs = epochs[index], list(epochs)
        self._lock = threading.Lock()  # one write or one catching-up at a time
        self._pool = ThreadPoolExecutor(max(len(peers), 1), "packshot-replicate")
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._disk: _Disk | None = None
        self._condition: Any = "copying"
        self._cause = "it is starting"
        self._settled = 0  # the last write that is no longer on its way to the others

    def start(self, report: Callable[[bool], None]) -> None:
        """`report` hears again and again whether the replica serves."""
        self._thread = threading.Thread(
            target=self._watch, args=[report], name="packshot-replica", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join()
        self._pool.shutdown()
        for peer in self._peers:
            peer.close()
        if self._disk:
            self._disk.close()

    @property
    def disk(self) -> _Disk:
        """For reading. Raises unless the replica is whole."""
        if self._disk is None or self._condition not in ("serving", "behind"):
            raise UnavailableError(self._cause)
        return self._disk

    def state(self, epochs: Sequence[int]) -> ReplicaState:
        self._hear(epochs)
        return ReplicaState(self._condition, self._cause, self._settled, self._epochs)

    def write(self, writes: Sequence[Write]) -> list[bool]:
        call = current_call()
        if self._index != 0:
            raise UnavailableError("only the primary takes writes")
        if self._condition != "serving" or not self._lock.acquire(timeout=call.remaining()):
            raise UnavailableError(self._cause or "it is busy with other writes")
        try:
            self._with_all(self._require_level)
            journal = self.disk.journal
            if earlier := journal.answer_to(call.request_id):
                return earlier
            call.remaining()  # a caller that has given up may have written something newer since
            numbered = journal.numbered(writes, call.request_id)
            found = journal.commit(numbered)
            sequence = journal.position.sequence
            try:
                self._with_all(
                    lambda peer: peer.ask("apply", numbered, sequence, self._epoch, timeout=LONGEST_WAIT)
                )
            finally:
                self._settled = sequence
            return found
        finally:
            self._lock.release()

    def apply(self, writes: Sequence[Write], sequence: int, epoch: int) -> None:
        with self._lock:
            journal = self.disk.journal
            if epoch < self._epochs[0]:
                raise UnavailableError("the primary that sent this has been replaced")
            if sequence != journal.position.sequence + 1:
                raise UnavailableError(
                    f"it is at write {journal.position.sequence}, and got write {sequence}"
                )
            journal.commit(writes)
            self._settled = sequence

    def _require_level(self, peer: Link) -> None:
        state = self._state_of(peer)
        if state.condition != "serving" or state.sequence != self._settled:
            raise UnavailableError(state.cause or "the replicas are catching up")

    def _with_all(self, step: Callable[[Link], None]) -> None:
        """Waits for every peer, also after one has failed."""
        outcomes = [(peer, self._pool.submit(step, peer)) for peer in self._peers]
        if failed := [
            f"replica {peer.index}: {error}" for peer, each in outcomes if (error := each.exception())
        ]:
            raise ShardUnavailableError("; ".join(failed))

    def _state_of(self, peer: Link) -> ReplicaState:
        state: ReplicaState = peer.ask("state", self._epochs, timeout=STATE_TIMEOUT)
        self._hear(state.epochs)
        return state

    def _hear(self, epochs: Sequence[int]) -> None:
        if len(epochs) == len(self._epochs):
            self._epochs = [max(pair) for pair in zip(epochs, self._epochs, strict=True)]
            self._become(self._condition, self._cause)

    def _become(self, condition: str, cause: str = "") -> None:
        if self._epochs[self._index] > self._epoch:
            condition, cause = "replaced", "a repair has replaced it"
        self._condition, self._cause = condition, cause

    def _watch(self, report: Callable[[bool], None]) -> None:
        while not self._stopping.is_set():
            try:
                if self._condition != "replaced":
                    self._keep_up()
            except UnavailableError as error:
                self._cause = f"its copying was interrupted: {error}"
            except Exception as error:
                if str(error) != self._cause:
                    _log.exception("The replica in %s has failed", self._path)
                self._become("behind" if self._condition == "behind" else "failed", str(error))
            serving = self.state([]).whole
            report(serving)
            self._stopping.wait(HEARTBEAT if serving else HEARTBEAT / 5)

    def _keep_up(self) -> None:
        if self._disk is None:
            self._open()
        leaders = []
        for peer in self._peers:
            try:
                if (state := self._state_of(peer)).whole:
                    leaders.append((state.sequence, -peer.index, peer))
            except PackshotError:
                continue
        sequence, _, leader = max(leaders, default=(0, 0, None))
        whole = self._disk is not None and self._disk.epoch() >= self._epoch
        if leader and not (whole and sequence <= self._settled):
            with self._lock:  # a write that was on its way has arrived now
                if not (whole and sequence <= self._settled):
                    self._catch_up(leader, whole and sequence == self._settled + 1)
        elif not whole:
            self._become("copying", f"{self._path} has no whole copy, and no other replica offers one")
            return
        self._become("serving")

    def _open(self) -> None:
        try:
            self._disk = _Disk(self._path)
        except CatalogNotFoundError:
            return
        self._settled = self._disk.journal.position.sequence

    def _catch_up(self, leader: Link, lacks_only_unacknowledged: bool) -> None:
        """The leader does not change meanwhile, because no write is taken until this replica is level."""
        serves = lacks_only_unacknowledged and self.state([]).whole
        self._become("behind" if serves else "copying", f"it is catching up with replica {leader.index}")
        calls = {name: partial(leader.ask, name, timeout=LONGEST_WAIT) for name in CONTENTS_METHODS}
        source = cast(Contents, SimpleNamespace(**calls))
        if self._disk is None:
            names = [each.name for each in source.value_digests() if not each.name.startswith(PREFIX)]
            self._create(self._path, source.values(names) | {EPOCH: pack(INCOMPLETE)}).close()
            self._disk = _Disk(self._path)
        disk = self._disk
        if not lacks_only_unacknowledged:
            disk.shard.write([SetValue(EPOCH, pack(INCOMPLETE))])
        copy_products(source, disk.contents, disk.shard)
        disk.shard.write([*differing_values(source, disk.contents), SetValue(EPOCH, pack(self._epoch))])
        disk.journal = Journal(disk.shard)
        self._settled = disk.journal.position.sequence


class _Disk:
    def __init__(self, path: Path) -> None:
        self.shard = LocalShard.open(path)
        try:
            self.journal = Journal(self.shard)
            self.contents = LocalContents(path)
        except BaseException:
            self.shard.close()
            raise

    def epoch(self) -> int:
        stored = self.shard.value(EPOCH)
        return int(unpack(stored)) if stored else 0

    def close(self) -> None:
        self.contents.close()
        self.shard.close()
