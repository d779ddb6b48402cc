"""One LMDB environment: transactions from any thread, our own errors, and a close that waits for them."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import lmdb
from lmdb.verify import VerifyError, verify

from packshot.proto.errors import CatalogError, CatalogReplacedError
from packshot.shards.transaction import DamageError, Transaction

DATA_FILE = "data.mdb"
LOCK_FILE = "lock.mdb"
# Address space, not disk. A map is never resized, which would move the views of running searches.
# The smaller ones are for processes whose address space is limited.
MAP_SIZES = (1 << 40, 1 << 36, 1 << 33, 1 << 30)
MAX_READERS = 2048  # searches at one moment, over all processes
LOCK_BYTES = 64 * (MAX_READERS + 4)  # LMDB's lock file has a cache line for each


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (lmdb.Error, OSError) as error:
        raise CatalogError(f"cannot use the catalog's files in {path}: {error}") from error


def identity_of(path: Path) -> tuple[int, int]:
    """The device and inode of a shard's data file, since one folder can have many names."""
    status = (path / DATA_FILE).stat()
    return status.st_dev, status.st_ino


def structural_faults(path: Path) -> list[str]:
    """What is wrong with the pages of a data file. It is not mapped, so no damage can crash this."""
    try:
        return list(verify(str(path)))  # type: ignore[no-untyped-call]
    except VerifyError as error:
        return [str(error)]


class Environment:
    """Ctrl-C may come between any two of our lines, so locks are taken only by `with` on a plain lock."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._data_file = str(path / DATA_FILE)
        self._process = os.getpid()
        self._write_lock = threading.Lock()
        self._lock = threading.Lock()
        self._idle = threading.Condition(self._lock)
        self._users: dict[object, int] = {}  # for each running transaction, its thread
        self._closed = False
        with storage_errors(path):
            _allocate_lock_file(path)
            os.close(os.open(self._data_file, os.O_RDONLY | os.O_CREAT, 0o644))
            self.identity = identity_of(path)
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

    @property
    def usable(self) -> bool:
        return not (self._closed or self.inherited)

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._in_use(), self._lmdb.begin(buffers=True) as raw:
            self._check_place()
            yield Transaction(raw)

    def write[Result](self, work: Callable[[Transaction], Result]) -> Result:
        """Commits and syncs to disk when `work` returns, or drops everything on an exception."""
        with self._in_use(), self._write_lock, self._lmdb.begin(write=True, buffers=True) as raw:
            self._check_place()
            return work(Transaction(raw))

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Every process's writers wait until the end of the block."""
        with self._in_use(), self._write_lock, self._lmdb.begin(write=True):
            self._check_place()
            yield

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
            with self._lock:
                self._closed = True
                # One of this very thread's can only be left over from a call that Ctrl-C ended.
                self._idle.wait_for(lambda: set(self._users.values()) <= {threading.get_ident()})
        self._lmdb.close()

    def _check_length(self) -> None:
        """Reading past the end of a truncated file would kill the process with SIGBUS."""

        def expected() -> int:
            return (self._lmdb.info()["last_pgno"] + 1) * self._lmdb.stat()["psize"]

        def lengthen(_: Transaction) -> None:
            """A sound file is short too if its last pages were freed before they were ever written."""
            if structural_faults(self.path):
                raise DamageError(f"{self._data_file} is cut short")
            os.truncate(self._data_file, max(expected(), self.file_bytes()))  # spares the next check

        if expected() > self.file_bytes():
            self.write(lengthen)

    def _check_place(self) -> None:
        """A file that has lost its name would give old answers, and take writes that nobody sees again."""
        with suppress(FileNotFoundError, NotADirectoryError):
            status = os.stat(self._data_file)  # noqa: PTH116 (pathlib takes longer than the call)
            if (status.st_dev, status.st_ino) == self.identity:
                return
        raise CatalogReplacedError(f"{self.path} has been moved, deleted or replaced since it was opened")

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        if self.inherited:
            raise CatalogError("the catalog was opened before a fork: open it again in this process")
        use = object()
        try:
            with self._lock:
                if self._closed:
                    raise CatalogError("the catalog is closed")
                self._users[use] = threading.get_ident()
            with storage_errors(self.path):
                yield
        finally:
            with self._lock:
                self._users.pop(use, None)
                if self._closed:
                    self._idle.notify_all()


def _allocate_lock_file(path: Path) -> None:
    """LMDB leaves it sparse and maps it, so on a full disk a new reader would die of SIGBUS."""
    if sys.platform == "linux":  # macOS has no such call
        with (path / LOCK_FILE).open("ab") as file:
            os.posix_fallocate(file.fileno(), 0, LOCK_BYTES)


def _open_lmdb(path: Path) -> lmdb.Environment:
    def open_with(map_size: int) -> lmdb.Environment:
        return lmdb.Environment(str(path), map_size=map_size, create=False, max_readers=MAX_READERS)

    for map_size in MAP_SIZES[:-1]:
        with suppress(lmdb.MemoryError):
            return open_with(map_size)
    return open_with(MAP_SIZES[-1])
