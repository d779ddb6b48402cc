"""A shard's folder as this process has it open. LMDB allows that once, so all who open it share one."""

import os
import threading
from collections.abc import Mapping
from pathlib import Path

from packshot.proto.durable import make_folder, sync_folder
from packshot.proto.errors import CatalogError, CatalogNotFoundError
from packshot.proto.packing import pack, unpack
from packshot.shards import keys
from packshot.shards.environment import DATA_FILE, Environment, identity_of, storage_errors
from packshot.shards.filtering import Filtering
from packshot.shards.merging import Merger
from packshot.shards.snapshot import Manifest, Snapshots
from packshot.shards.transaction import DamageError, Transaction, parsing

FORMAT_VERSION = 1
MAX_WORDS = 1 << 24


class ShardExistsError(CatalogError):
    """The folder already holds a shard, perhaps one that another process has just made."""


class Store:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.words = _read_format(environment)
        self.snapshots = Snapshots(environment, self.words)
        self.filtering = Filtering(self.snapshots)
        self.merger = Merger(self.snapshots)
        self.users = 0


_stores: dict[tuple[int, int], Store] = {}  # by their environments' identity
_lock = threading.Lock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()  # the thread that held it does not exist after a fork


os.register_at_fork(after_in_child=_renew_lock)


def open_store(path: Path) -> Store:
    with _lock, storage_errors(path):
        if not (path / DATA_FILE).is_file():
            raise CatalogNotFoundError(f"there is no catalog in {path}")
        return _use(_opened(path) or _register(path, None))


def create_store(path: Path, words: int, values: Mapping[str, bytes]) -> Store:
    with _lock, storage_errors(path):
        make_folder(path)
        if (path / DATA_FILE).exists() and _opened(path):
            raise ShardExistsError(f"there is already a catalog in {path}")
        return _use(_register(path, (words, values)))


def release_store(store: Store) -> None:
    """The last user finishes the merges that are due, and closes the files."""
    if store.environment.inherited:
        return
    with _lock:
        store.users -= 1
        if store.users:
            return
    store.merger.wait()  # without the lock, so that other folders can be opened meanwhile
    with _lock:
        for identity in [key for key, other in _stores.items() if other is store and not store.users]:
            store.environment.close()
            del _stores[identity]


def _use(store: Store) -> Store:
    store.users += 1
    return store


def _opened(path: Path) -> Store | None:
    identity = identity_of(path)
    if identity in _stores and not _stores[identity].environment.usable:  # after a fork, or Ctrl-C in a close
        _stores.pop(identity).environment.close()
    return _stores.get(identity)


def _register(path: Path, new: tuple[int, Mapping[str, bytes]] | None) -> Store:
    environment = Environment(path.absolute())
    try:
        if new:
            _initialise(environment, *new)
        store = _stores[environment.identity] = Store(environment)
    except BaseException:
        environment.close()
        raise
    return store


def _initialise(environment: Environment, words: int, values: Mapping[str, bytes]) -> None:
    def fill(transaction: Transaction) -> None:
        if not transaction.is_empty():
            raise ShardExistsError(f"there is already a catalog in {environment.path}")
        transaction.put(keys.FORMAT, pack({"version": FORMAT_VERSION, "words": int(words)}))
        Manifest().write(transaction)
        for name, value in values.items():
            transaction.put(keys.value(name), value)

    environment.write(fill)
    sync_folder(environment.path)


def _read_format(environment: Environment) -> int:
    """Returns the size of the vocabulary."""
    with environment.read() as transaction, parsing("the format version"):
        if transaction.is_empty():  # its creation was cut short
            raise CatalogNotFoundError(f"there is no catalog in {environment.path}")
        layout = unpack(transaction.require(keys.FORMAT))
        if layout["version"] != FORMAT_VERSION:
            raise CatalogError(
                f"the catalog in {environment.path} has format {layout['version']}, and this release reads "
                f"format {FORMAT_VERSION}: upgrade Packshot"
            )
        if not 1 <= layout["words"] <= MAX_WORDS:
            raise DamageError("the size of the vocabulary is impossible")
        return int(layout["words"])
