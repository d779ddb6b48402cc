"""One LMDB environment: transactions from any thread, our own errors, and a close that waits for them."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

import lmdb
from lmdb.verify import VerifyError, verify

from packshot.proto.errors import CatalogError

Transaction: TypeAlias = "lmdb.Transaction[memoryview]"

DATA_FILE = "data.mdb"
# Address space, not disk. A map is never resized, which would move the views of running searches.
# The smaller ones are for processes whose address space is limited.
MAP_SIZES = (1 << 40, 1 << 36, 1 << 33, 1 << 30)
MAX_READERS = 2048  # searches at one moment, over all processes


def damaged(what: str) -> CatalogError:
    return CatalogError(f"the catalog is damaged: {what}")


def require(transaction: Transaction, key: bytes, what: str) -> memoryview:
    """A value that must be there. The view is valid until the transaction ends."""
    found = transaction.get(key)
    if found is None:
        raise damaged(f"{what} is missing")
    return found


def entries(transaction: Transaction, prefix: bytes, after: str = "") -> Iterator[tuple[str, memoryview]]:
    """The values whose keys are this prefix and a name, in the order of the names."""
    cursor = transaction.cursor()
    if cursor.set_range(prefix + after.encode() + b"\0"):
        for key, value in cursor:
            if key[: len(prefix)] != prefix:
                break
            yield bytes(key[len(prefix) :]).decode(), value


def used_bytes(transaction: Transaction) -> int:
    """The file without its free pages, which later writes will fill."""
    pages = transaction.stat()
    return pages["psize"] * (pages["branch_pages"] + pages["leaf_pages"] + pages["overflow_pages"])


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Turns a failure to parse stored bytes into an error that names them."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise damaged(f"{what} cannot be read") from error


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (lmdb.Error, OSError) as error:
        raise CatalogError(f"cannot use the catalog's files in {path}: {error}") from error


class Environment:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._process = os.getpid()
        self._write_lock = threading.Lock()
        self._idle = threading.Condition()
        self._transactions = 0
        self._closed = False
        with storage_errors(path):
            self._lmdb = _open_lmdb(path)
        try:
            self._check_length()
            self.forget_dead_readers()
        except BaseException:
            self._lmdb.close()
            raise

    @property
    def inherited(self) -> bool:
        """Whether this process got the environment through a fork, after which LMDB must not be used."""
        return self._process != os.getpid()

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._in_use(), self._lmdb.begin(buffers=True) as transaction:
            yield transaction

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Commits and syncs to disk at the end of the block, or drops everything on an exception."""
        with self._in_use(), self._write_lock, self._lmdb.begin(write=True, buffers=True) as transaction:
            yield transaction

    def forget_dead_readers(self) -> None:
        """A process that was killed in a search would otherwise keep freed pages from being reused."""
        with self._in_use():
            self._lmdb.reader_check()

    def file_bytes(self) -> int:
        with self._in_use():
            return (self.path / DATA_FILE).stat().st_size

    def close(self) -> None:
        """Waits for running transactions: kernels read the map in place, and would crash without it."""
        if not self.inherited:
            with self._idle:
                self._closed = True
                self._idle.wait_for(lambda: self._transactions == 0)
        self._lmdb.close()

    def _check_length(self) -> None:
        """Reading past the end of a truncated file would kill the process with SIGBUS."""

        def expected() -> int:
            return (self._lmdb.info()["last_pgno"] + 1) * self._lmdb.stat()["psize"]

        if expected() <= self.file_bytes():
            return
        # A sound file is short too if its last pages were freed before they were ever written.
        with self.write():
            try:
                faults = verify(str(self.path))  # type: ignore[no-untyped-call]
            except VerifyError as error:
                faults = [str(error)]
            if faults:
                raise damaged(f"{self.path / DATA_FILE} is cut short")
            os.truncate(self.path / DATA_FILE, max(expected(), self.file_bytes()))  # spares the next check

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        if self.inherited:
            raise CatalogError("the catalog was opened before a fork: open it again in this process")
        with self._idle:
            if self._closed:
                raise CatalogError("the catalog is closed")
            self._transactions += 1
        try:
            with storage_errors(self.path):
                yield
        finally:
            with self._idle:
                self._transactions -= 1
                self._idle.notify_all()


def _open_lmdb(path: Path) -> lmdb.Environment:
    def open_with(map_size: int) -> lmdb.Environment:
        return lmdb.Environment(str(path), map_size=map_size, create=False, max_readers=MAX_READERS)

    for map_size in MAP_SIZES[:-1]:
        with suppress(lmdb.MemoryError):
            return open_with(map_size)
    return open_with(MAP_SIZES[-1])
