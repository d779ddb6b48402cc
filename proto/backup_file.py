"""The frame of a backup file: MAGIC, records, and an empty record that marks the end.

A record is its length, its bytes, and a checksum that runs on from the record before. So damage is found
before the damaged record is used, and so is a record that is missing or out of place.
"""

import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from packshot.proto.durable import scratch_beside, sync_folder
from packshot.proto.errors import BackupError

MAGIC = b"Packshot backup\n"
PART = 1 << 20  # bytes that are read or sent at a time

_NUMBER = struct.Struct("<I")


def framed(records: Iterable[bytes]) -> Iterator[bytes]:
    """A file's content, in parts."""
    pending, checksum = bytearray(MAGIC), 0
    for record in chain(records, [b""]):
        checksum = zlib.crc32(record, checksum)
        pending += _NUMBER.pack(len(record)) + record + _NUMBER.pack(checksum)
        while len(pending) > PART:
            yield bytes(pending[:PART])
            del pending[:PART]
    yield bytes(pending)


def records_in(parts: Iterable[bytes]) -> Iterator[bytes]:
    parts, pending = iter(parts), bytearray()

    def take(count: int) -> bytes:
        while len(pending) < count:
            if (part := next(parts, None)) is None:
                raise BackupError("the backup is cut short")
            pending.extend(part)
        taken = bytes(pending[:count])
        del pending[:count]
        return taken

    if take(len(MAGIC)) != MAGIC:
        raise BackupError("this is not a Packshot backup")
    checksum = 0
    while True:
        record = take(*_NUMBER.unpack(take(_NUMBER.size)))
        checksum = zlib.crc32(record, checksum)
        if take(_NUMBER.size) != _NUMBER.pack(checksum):
            raise BackupError("the backup is damaged")
        if not record:
            break
        yield record
    if pending or any(parts):
        raise BackupError("the backup is damaged: there is more after its end")


def read_parts(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            while part := file.read(PART):
                yield part
    except OSError as error:
        raise BackupError(f"cannot read {path}: {error.strerror}") from error


def count_products(path: Path) -> int:
    """Checks the whole file. Its first record is the header, and each of the others a product."""
    try:
        return sum(1 for _ in records_in(read_parts(path))) - 1
    except BackupError as error:
        raise BackupError(str(error) if error.__cause__ else f"{path}: {error}") from None


def write_backup(path: Path, content: Callable[[], Iterable[bytes]]) -> int:
    """An older backup at `path` stays until the new one is whole and on disk. Returns its products."""
    try:
        if path.exists() and next(read_parts(path), MAGIC)[: len(MAGIC)] != MAGIC:
            raise BackupError(f"{path} exists and is not a Packshot backup: choose another name")
        with scratch_beside(path) as scratch:
            draft = scratch / path.name
            with draft.open("wb") as file:
                file.writelines(content())
                file.flush()
                os.fsync(file.fileno())
            products = count_products(draft)
            draft.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        raise BackupError(f"cannot write {path}: {error.strerror}") from error
    return products
