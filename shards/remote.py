"""A shard in other processes: reads go to any replica that answers, and writes to the primary."""

import functools
import queue
import statistics
import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import grpc

from packshot.proto.calls import current_call
from packshot.proto.errors import (
    CatalogError,
    DeadlineError,
    PackshotError,
    ShardUnavailableError,
    UnavailableError,
)
from packshot.proto.rpc import Method
from packshot.shards.interface import StoredImage, Write
from packshot.shards.journal import request_id_for
from packshot.shards.link import METHODS, SHARD_METHODS, Credentials, Directory, Link
from packshot.shards.records import check_features
from packshot.shards.store import MAX_WORDS

# A replica gets this long, or a few times what such calls usually take, before all are asked at once.
PATIENCE = 0.25  # seconds
TIMES_USUAL = 4
SHUNNED = 5.0  # seconds for which a replica that failed is asked last
TURN = 1.0  # seconds; reads move on to the next replica this often, rather than leave all caches cold
CACHE_BYTES = 256 << 20  # of fetched images, shared out among a coordinator's shards
RESERVE = 0.9  # the share of the caller's time that a shard gets, so that an error can still name it

Key = tuple[str, str]


class RemoteShard:
    """Implements `Shard` and `Contents`. Their reads come from the .proto file, through `__getattr__`."""

    def __init__(
        self, place: int, replicas: int, directory: Directory, credentials: Credentials, cache_bytes: int = 0
    ) -> None:
        self.place = place
        self.links = [Link(place, index, directory, credentials) for index in range(replicas)]
        self._shunned_until = [0.0] * replicas
        self._recent: dict[str, list[float]] = {}  # by method: the seconds that its last few calls took
        self._cache = _ImageCache(cache_bytes)

    def write(self, writes: Sequence[Write]) -> list[bool]:
        method = METHODS["write"]
        request = method.request.dump([writes], request_id=request_id_for(writes))
        try:
            response = self.links[0].send(method, request, current_call().remaining() * RESERVE)
        except UnavailableError as error:
            cause = error if isinstance(error, ShardUnavailableError) else f"replica 0: {error}"
            raise ShardUnavailableError(f"shard {self.place} takes no writes just now ({cause})") from None
        found: list[bool] = method.result_of(response)[0]
        return found

    def fetch(self, images: Sequence[Key]) -> list[StoredImage | None]:
        """If this call has just heard that the shard is unchanged, images fetched before still hold."""
        stamp = current_call().stamps.get(self.place)
        known = self._cache.look_up(images, stamp)
        if lacking := [key for key in images if key not in known]:
            stored, stamp = self._stamped_read("fetch", lacking)
            for image in filter(None, stored):
                check_features(image.record.features, MAX_WORDS)
            known.update(zip(lacking, stored, strict=True))
            self._cache.keep({key: image for key in lacking if (image := known[key])}, stamp)
        return [known[key] for key in images]

    def close(self) -> None:
        for link in self.links:
            link.close()

    def __getattr__(self, name: str) -> Any:
        if name not in METHODS:
            raise AttributeError(name)
        return functools.partial(self._read, name)

    def _read(self, name: str, *arguments: Any) -> Any:
        return self._stamped_read(name, *arguments)[0]

    def _stamped_read(self, name: str, *arguments: Any) -> tuple[Any, str]:
        method = METHODS[name]
        result, response = method.result_of(self._from_any(method, method.request.dump(arguments)))
        if name not in SHARD_METHODS:
            return result, ""
        current_call().stamps[self.place] = response.stamp
        return result, response.stamp

    def _from_any(self, method: Method, request: bytes) -> bytes:
        """Usually one blocking call, which is the cheapest kind."""
        started = time.monotonic()
        allowed = current_call().remaining() * RESERVE
        first = self._favourite(started)
        recent = self._recent.get(method.path, [0.0] * 5)
        usual = statistics.median_low(recent)
        patience = min(max(PATIENCE, TIMES_USUAL * usual), allowed / 2) if len(self.links) > 1 else allowed
        try:
            response = first.send(method, request, patience)
        except (UnavailableError, CatalogError) as error:  # its twin may be free of the damage
            self._shunned_until[first.index] = time.monotonic() + SHUNNED
            if len(self.links) == 1 and isinstance(error, DeadlineError):
                raise self._unavailable({0: error}) from None
            allowed -= time.monotonic() - started
            started = time.monotonic()
            response = self._race(method, request, allowed)
        self._recent[method.path] = [*recent[1:], time.monotonic() - started]
        return response

    def _favourite(self, now: float) -> Link:
        turn = int(now / TURN + self.place + id(self) // 64) % len(self.links)  # coordinators differ too
        links = self.links[turn:] + self.links[:turn]
        return min(links, key=lambda link: max(self._shunned_until[link.index], now))

    def _race(self, method: Method, request: bytes, timeout: float) -> bytes:
        """Ask all replicas, the slow one again too, and take the first answer."""
        finished: queue.SimpleQueue[grpc.Future[bytes]] = queue.SimpleQueue()
        running: dict[grpc.Future[bytes], Link] = {}
        errors: dict[int, PackshotError] = {}
        for link in self.links:
            try:
                future = link.start(method, request, timeout)
            except UnavailableError as error:
                errors[link.index] = error
            else:
                running[future] = link
                future.add_done_callback(finished.put)
        try:
            while running:
                future = finished.get()
                link = running.pop(future)
                try:
                    response = future.result()
                except grpc.RpcError as failure:
                    errors[link.index] = link.error(failure)
                    if not isinstance(errors[link.index], UnavailableError | CatalogError):
                        raise errors[link.index] from None
                else:
                    self._shunned_until[link.index] = 0.0
                    return response
        finally:
            for future in running:
                future.cancel()
        if all(isinstance(error, CatalogError) for error in errors.values()):
            raise errors[0]
        raise self._unavailable(errors)

    def _unavailable(self, errors: dict[int, PackshotError]) -> ShardUnavailableError:
        causes = "; ".join(f"replica {index}: {error}" for index, error in sorted(errors.items()))
        return ShardUnavailableError(f"shard {self.place} has no replica that answers ({causes})")


class _ImageCache:
    """The most recently used images, each with the stamp that its shard had when it was read."""

    def __init__(self, limit: int) -> None:
        self._room = limit
        self._entries: OrderedDict[Key, tuple[str, StoredImage, int]] = OrderedDict()
        self._lock = threading.Lock()

    def look_up(self, keys: Sequence[Key], stamp: str | None) -> dict[Key, StoredImage | None]:
        found: dict[Key, StoredImage | None] = {}
        with self._lock:
            for key in keys:
                if (entry := self._entries.get(key)) and entry[0] == stamp:
                    self._entries.move_to_end(key)
                    found[key] = entry[1]
        return found

    def keep(self, images: dict[Key, StoredImage], stamp: str) -> None:
        with self._lock:
            for key, image in images.items():
                size = len(image.record.picture) + 32 * len(image.record.features.words) + 8192
                size += len(repr(image.metadata))
                self._room += self._entries.pop(key, ("", None, 0))[2] - size
                self._entries[key] = stamp, image, size
            while self._room < 0:
                self._room += self._entries.popitem(last=False)[1][2]
