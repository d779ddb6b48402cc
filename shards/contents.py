"""A shard's whole content, read in pages: for backups, and to make one replica equal to another."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol

from packshot.shards import keys
from packshot.shards.changes import changes_since, read_revision
from packshot.shards.interface import Delete, Put, SetValue
from packshot.shards.local import LocalShard
from packshot.shards.records import each_product, read_image, read_product
from packshot.shards.store import open_store, release_store

PAGE = 8192  # digests in one answer
BATCH_IMAGES = 256  # an answer of products ends with the one that reaches this many images


@dataclass(frozen=True)
class Digest:
    name: str  # of a value, or a product's id
    digest: bytes


class Contents(Protocol):
    def value_digests(self) -> list[Digest]: ...

    def values(self, names: Sequence[str]) -> dict[str, bytes]: ...

    def product_digests(self, after: str) -> list[Digest]:
        """The next page, in the order of the ids. It is empty at the end."""

    def products(self, product_ids: Sequence[str]) -> list[Put | None]:
        """The first few of these products, each whole, as the write that stores it. None if it has gone."""


class LocalContents:
    """Implements `Contents`. No transaction outlasts a page, so reading does not make the file grow."""

    def __init__(self, path: Path) -> None:
        self._store = open_store(path)
        self._closed = False

    def value_digests(self) -> list[Digest]:
        with self._store.environment.read() as transaction:
            return [Digest(name, _digest(value)) for name, value in transaction.entries(keys.value(""))]

    def values(self, names: Sequence[str]) -> dict[str, bytes]:
        with self._store.environment.read() as transaction:
            found = {name: transaction.get(keys.value(name)) for name in names}
            return {name: bytes(value) for name, value in found.items() if value is not None}

    def product_digests(self, after: str) -> list[Digest]:
        """An image's id is a hash of its content, so the ids stand for the records."""
        with self._store.environment.read() as transaction:
            products = list(islice(each_product(transaction, after), PAGE))
        return [
            Digest(name, _digest(json.dumps([product.metadata, product.sources]).encode()))
            for name, product in products
        ]

    def products(self, product_ids: Sequence[str]) -> list[Put | None]:
        puts: list[Put | None] = []
        images = 0
        for product_id in product_ids:
            puts.append(put := self._whole(product_id))
            images += len(put.images) if put else 0
            if images >= BATCH_IMAGES:
                break
        return puts

    def changed_since(self, revision: int | None) -> tuple[int, list[str] | None]:
        """The present revision, and the products that were written after the given one, if that is known."""
        with self._store.environment.read() as transaction:
            changes = None if revision is None else changes_since(transaction, revision)
            return read_revision(transaction), None if changes is None else sorted(set(changes.values()))

    def frozen(self) -> AbstractContextManager[None]:
        """Writers wait until the end of the block."""
        return self._store.environment.frozen()

    def close(self) -> None:
        closed, self._closed = self._closed, True
        if not closed:
            release_store(self._store)

    def _whole(self, product_id: str) -> Put | None:
        with self._store.environment.read() as transaction:
            if (product := read_product(transaction, product_id)) is None:
                return None
            images = [read_image(transaction, product, each, self._store.words) for each in product.sources]
        return Put(product_id, images, product.metadata, replace_product=True)


def each_digest(contents: Contents) -> Iterator[Digest]:
    after = ""
    while page := contents.product_digests(after):
        yield from page
        after = page[-1].name


def each_batch(contents: Contents, product_ids: Sequence[str]) -> Iterator[list[Put]]:
    """Those of the products that still exist."""
    done = 0
    while done < len(product_ids):
        puts = contents.products(product_ids[done : done + BATCH_IMAGES])
        done += len(puts)
        yield [put for put in puts if put]


def copy_products(source: Contents, own: Contents, shard: LocalShard) -> None:
    """Make a shard's products those of `source`. Only what differs travels, so a cut copy resumes."""
    differing, surplus = differing_products(source, own)
    if surplus:
        shard.write([Delete(product_id) for product_id in surplus])
    for puts in each_batch(source, differing):
        shard.write(puts)


def differing_products(source: Contents, own: Contents) -> tuple[list[str], list[str]]:
    """The ids of those that `own` lacks or has otherwise, and of those that only it has."""
    surplus = {each.name: each.digest for each in each_digest(own)}
    differing = [each.name for each in each_digest(source) if surplus.pop(each.name, None) != each.digest]
    return differing, list(surplus)


def differing_values(source: Contents, own: Contents) -> list[SetValue]:
    known = set(own.value_digests())
    values = source.values([each.name for each in source.value_digests() if each not in known])
    return [SetValue(name, value) for name, value in values.items()]


def _digest(content: bytes | memoryview) -> bytes:
    return hashlib.blake2b(content, digest_size=16).digest()
