"""Keeps a process at work on a folder whose catalog `packshot reindex` has replaced."""

import inspect
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from packshot.cluster.coordinator import Coordinator
from packshot.cluster.layout import replica_path
from packshot.proto.errors import CatalogReplacedError
from packshot.shards.environment import identity_of


def renewing[Kind: Coordinator](first: Kind, folder: Path, reopen: Callable[[], Kind]) -> Kind:
    """Stands in for `first` and for each of its successors. A call that a switch overtakes is made again."""
    return cast(Kind, _Renewing(first, folder, reopen))


class _Renewing:
    def __init__(self, first: Coordinator, folder: Path, reopen: Callable[[], Coordinator]) -> None:
        self._coordinator, self._reopen = first, reopen
        self._first_shard = replica_path(folder, 0, 0)
        self._lock = threading.Lock()
        self._closed = False

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._coordinator.close()

    def __getattr__(self, name: str) -> Any:
        if not hasattr(type(self._coordinator), name):
            return getattr(self._current(), name)

        def call(*arguments: Any, **named: Any) -> Any:
            while True:
                coordinator = self._current()
                try:
                    result = getattr(coordinator, name)(*arguments, **named)
                except Exception:  # of any kind, since another thread may have closed it under the call
                    if self._current() is coordinator:
                        raise
                else:
                    return self._stream(result, coordinator) if inspect.isgenerator(result) else result

        return call

    def _stream(self, items: Generator[Any, Any, Any], coordinator: Coordinator) -> Iterator[Any]:
        """It cannot be made again here, so its caller gets an error that says to try again."""
        try:
            yield from items
        except Exception as error:
            if self._current() is coordinator:
                raise
            raise CatalogReplacedError("the catalog has been reindexed meanwhile") from error

    def _current(self) -> Coordinator:
        with self._lock:
            old = self._coordinator
            if not self._closed and self._is_replaced(old):
                self._coordinator = self._reopen()
                old.close()
            return self._coordinator

    def _is_replaced(self, coordinator: Coordinator) -> bool:
        first: Any = coordinator.shards[0]
        with suppress(OSError):  # without a successor, the shards tell what has happened
            return bool(identity_of(self._first_shard) != first.identity)
        return False
