"""Reads and writes LMDB's values with checksums, which LMDB itself does not have.

Every value ends in a *seal*: 32 bits of its key's hash, and 32 bits of its own, seeded with the key's.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

import lmdb
from xxhash import xxh3_64_intdigest

from packshot.proto.errors import CatalogError
from packshot.shards.keys import describe

_SEAL = struct.Struct("<II")
_LOW_BITS = 0xFFFFFFFF


class DamageError(CatalogError):
    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.what = what

    def __str__(self) -> str:
        return f"the catalog is damaged: {self.what}"


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Turns a failure to parse stored bytes into an error that names them."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise DamageError(f"{what} cannot be read") from error


class Transaction:
    """A view that it gives is valid until it ends."""

    def __init__(self, raw: lmdb.Transaction[memoryview]) -> None:
        self._raw = raw

    def id(self) -> int:
        return self._raw.id()

    def is_empty(self) -> bool:
        return not self._raw.stat()["entries"]

    def used_bytes(self) -> int:
        """The file without its free pages, which later writes will fill."""
        pages = self._raw.stat()
        return pages["psize"] * (pages["branch_pages"] + pages["leaf_pages"] + pages["overflow_pages"])

    def get(self, key: bytes) -> memoryview | None:
        sealed = self._raw.get(key)
        if sealed is None:
            self._cursor_at(key)
            return None
        return _unsealed(key, sealed)

    def require(self, key: bytes) -> memoryview:
        found = self.get(key)
        if found is None:
            raise DamageError(f"{describe(key)} is missing")
        return found

    def put(self, key: bytes, value: bytes) -> None:
        self._raw.put(key, value + _seal(key, value))

    def delete(self, key: bytes) -> bool:
        return self._raw.delete(key)

    def keys(self, prefix: bytes, after: bytes = b"") -> Iterator[bytes]:
        """Those that are longer than the prefix and begin with it, in order."""
        return (key for key, _ in self._sealed(prefix, after))

    def entries(self, prefix: bytes, after: str = "") -> Iterator[tuple[str, memoryview]]:
        """The values whose keys are this prefix and a name, in the order of the names."""
        for key, sealed in self._sealed(prefix, after.encode()):
            yield key[len(prefix) :].decode(), _unsealed(key, sealed)

    def broken_keys(self) -> Iterator[bytes]:
        """Reads everything."""
        for key, sealed in self._raw.cursor():
            if not _is_intact(bytes(key), sealed):
                yield bytes(key)

    def _sealed(self, prefix: bytes, after: bytes) -> Iterator[tuple[bytes, memoryview]]:
        if cursor := self._cursor_at(prefix + after + b"\0"):
            for _ in cursor.iternext(values=False):
                if not (key := _vouched_key(cursor)).startswith(prefix):
                    break
                yield key, cursor.value()

    def _cursor_at(self, key: bytes) -> lmdb.Cursor[memoryview] | None:
        """At the first key from this one on, if there is any.

        Damage to a key hides it, and misleads the search for others. Two sound neighbours on either side
        show that nothing is hidden here.
        """
        before, cursor = self._raw.cursor(), self._raw.cursor()
        found = cursor.set_range(key)
        has_before = before.set_range(key) and before.prev() if found else before.last()
        if (found and _vouched_key(cursor) < key) or (has_before and _vouched_key(before) >= key):
            raise DamageError(f"the keys around {describe(key)} are out of order")
        return cursor if found else None


def _seal(key: bytes, value: bytes | memoryview) -> bytes:
    seed = xxh3_64_intdigest(key)
    return _SEAL.pack(seed & _LOW_BITS, xxh3_64_intdigest(value, seed) & _LOW_BITS)


def _is_intact(key: bytes, sealed: memoryview) -> bool:
    return _names(key, sealed) and sealed[-_SEAL.size :] == _seal(key, sealed[: -_SEAL.size])


def _names(key: bytes, sealed: memoryview) -> bool:
    """Whether the seal is this key's. It reads only the end of the value."""
    return (
        len(sealed) >= _SEAL.size
        and _SEAL.unpack_from(sealed, -_SEAL.size)[0] == xxh3_64_intdigest(key) & _LOW_BITS
    )


def _unsealed(key: bytes, sealed: memoryview) -> memoryview:
    if not _is_intact(key, sealed):
        raise DamageError(f"{describe(key)} fails its checksum")
    return sealed[: -_SEAL.size]


def _vouched_key(cursor: lmdb.Cursor[memoryview]) -> bytes:
    key = bytes(cursor.key())
    if not _names(key, cursor.value()):
        raise DamageError(f"{describe(key)} fails its checksum")
    return key
