"""Word weights (IDF): one snapshot for the whole catalog, so that they do not depend on the sharding."""

import hashlib
import time
from contextlib import suppress
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from packshot.cluster.shard_set import ShardSet
from packshot.proto.calls import Call, calling, current_call
from packshot.proto.errors import CatalogError, UnavailableError
from packshot.proto.packing import pack, unpack
from packshot.shards.transaction import parsing

IMAGINED_IMAGES = 200  # added to the count, so that a tiny catalog weighs all words about alike
DRIFT = 0.2  # the share of the catalog that may change before the words are counted again
CHECK_SECONDS = 2  # for which a frozen shard can hold up a write to another


@dataclass(frozen=True)
class _Snapshot:
    images: int
    weights: NDArray[np.float32]  # (words,), 0 to 1


def inverse_frequency(holders: NDArray[np.int64], images: int) -> NDArray[np.float32]:
    """1 for a word that no image holds, falling towards 0 for one that all hold."""
    total = images + IMAGINED_IMAGES
    return np.asarray((np.log(total / (holders + 1)) / np.log(total)) ** 2, np.float32)


def _read_snapshot(packed: bytes, words: int) -> _Snapshot:
    with parsing("the word weights"):
        snapshot = _Snapshot(**unpack(packed))
        if snapshot.weights.dtype != np.float32 or snapshot.weights.shape != (words,) or snapshot.images < 0:
            raise ValueError("they are not this vocabulary's")
    return snapshot


class WordWeights:
    def __init__(self, shards: ShardSet, words: int) -> None:
        self._shards = shards
        self._known: tuple[bytes | None, _Snapshot] = None, _Snapshot(0, np.ones(words, np.float32))

    def current(self) -> NDArray[np.float32]:
        return self._snapshot().weights

    def refresh_if_stale(self, changed_images: int) -> None:
        """Call after a write. Counting reads the whole index, so small changes are left to add up.

        While a shard is down or a disk is full the old weights stay, and a later write makes up for it.
        """
        with suppress(UnavailableError, CatalogError):
            with calling(Call(time.monotonic() + CHECK_SECONDS)):
                counted, images = self._snapshot().images, self._images()
            if max(changed_images, abs(images - counted)) > DRIFT * (counted + IMAGINED_IMAGES):
                self.refresh()

    def version(self) -> bytes | None:
        """Names the weights that `current` gives."""
        self._snapshot()
        return self._known[0]

    def refresh(self) -> None:
        images = self._images()
        holders = np.sum(self._shards.ask_all(lambda shard: shard.word_counts()), axis=0)
        packed = pack(asdict(_Snapshot(images, inverse_frequency(holders, images))))
        self._shards.set_values({"weights": packed, "weights-version": hashlib.sha256(packed).digest()})

    def _images(self) -> int:
        return sum(self._shards.ask_all(lambda shard: shard.stats().images))

    def _snapshot(self) -> _Snapshot:
        """Another process may have counted since we last looked."""
        if current_call().trusts_weights:
            return self._known[1]
        version = self._shards.value("weights-version")
        if version != self._known[0] and (packed := self._shards.value("weights")):
            self._known = version, _read_snapshot(packed, len(self._known[1].weights))
        return self._known[1]
