"""Numbers a shard's writes and remembers the latest by their ids, so that a retry is applied once."""

import threading
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from packshot.proto.calls import current_call
from packshot.proto.packing import pack, unpack
from packshot.shards.interface import Amend, Put, SetValue, Shard, Write

PREFIX = "journal/"  # of the values that belong to one shard's history rather than to the catalog
POSITION = PREFIX + "position"
REMEMBERED = 1 << 16  # writes; a client retries for seconds, in which a disk commits far fewer


@dataclass(frozen=True)
class Position:
    sequence: int = 0  # how many writes there have been
    stamp: str = ""  # random: it also tells apart two writes that got one number on either side of a repair


class Journal:
    """The caller lets one thread in at a time."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self.position = read_position(shard)
        self._slots: dict[int, str] = {}
        self._answers: dict[str, list[bool]] = {}
        for slot in range(min(self.position.sequence + 1, REMEMBERED)):
            if stored := shard.value(f"{PREFIX}{slot}"):
                self._remember(slot, stored)

    def answer_to(self, request_id: str) -> list[bool] | None:
        """What a write returned, if it has been applied."""
        return self._answers.get(request_id)

    def numbered(self, writes: Sequence[Write], request_id: str) -> list[Write]:
        """The writes, and after them those that record them in the same transaction."""
        sequence = self.position.sequence + 1
        entry = pack([request_id, self._foresee(writes) if request_id else []])
        return [
            *writes,
            SetValue(f"{PREFIX}{sequence % REMEMBERED}", entry),
            SetValue(POSITION, pack([sequence, uuid.uuid4().hex])),
        ]

    def commit(self, numbered: Sequence[Write]) -> list[bool]:
        found = self._shard.write(numbered)
        self.position = read_position(self._shard)
        slot = self.position.sequence % REMEMBERED
        if stored := self._shard.value(f"{PREFIX}{slot}"):
            self._remember(slot, stored)
        return found[:-2]

    def _remember(self, slot: int, entry: bytes) -> None:
        request_id, found = unpack(entry)
        self._answers.pop(self._slots.pop(slot, ""), None)
        if request_id:
            self._slots[slot], self._answers[request_id] = request_id, found

    def _foresee(self, writes: Sequence[Write]) -> list[bool]:
        """What the shard will answer, which has to be stored before it does."""
        there: dict[str, bool] = {}
        found = []
        for write in writes:
            if isinstance(write, SetValue):
                found.append(self._shard.value(write.name) is not None)
            else:
                found.append(there.get(write.product_id, self._shard.get(write.product_id) is not None))
                there[write.product_id] = found[-1] if isinstance(write, Amend) else isinstance(write, Put)
        return found


def read_position(shard: Shard) -> Position:
    stored = shard.value(POSITION)
    return Position(*unpack(stored)) if stored else Position()


def request_id_for(writes: Sequence[Write]) -> str:
    """A call's id belongs to its change of products, not to the new word weights that may follow it."""
    return "" if all(isinstance(write, SetValue) for write in writes) else current_call().request_id


class JournaledShard:
    """A `Shard` without replicas, behind a server: it applies a retried write once."""

    def __init__(self, shard: Shard, before_write: Callable[[], None]) -> None:
        self._shard, self._before_write = shard, before_write
        self._journal = Journal(shard)
        self._lock = threading.Lock()

    def write(self, writes: Sequence[Write]) -> list[bool]:
        self._before_write()
        request_id = request_id_for(writes)
        with self._lock:
            if read_position(self._shard) != self._journal.position:  # another server has the same folder
                self._journal = Journal(self._shard)
            earlier = self._journal.answer_to(request_id)
            return earlier or self._journal.commit(self._journal.numbered(writes, request_id))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._shard, name)
