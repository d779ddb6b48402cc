"""Which products the latest writes touched, so that any process can bring its filters' columns up to date."""

from collections.abc import Mapping

from packshot.proto.packing import pack, unpack
from packshot.shards import keys
from packshot.shards.transaction import Transaction, parsing

REMEMBERED = 1024  # writes; a reader that is further behind reads all products again


def read_revision(transaction: Transaction) -> int:
    """How many writes have touched a product."""
    return int.from_bytes(transaction.get(keys.REVISION) or b"", "big")


def record_changes(transaction: Transaction, products: Mapping[int, str]) -> None:
    """`products` are ids by number."""
    revision = read_revision(transaction) + 1
    transaction.put(keys.REVISION, revision.to_bytes(8, "big"))
    transaction.put(keys.changes(revision % REMEMBERED), pack(list(products.items())))


def changes_since(transaction: Transaction, revision: int) -> dict[int, str] | None:
    """None if that is too long ago."""
    latest = read_revision(transaction)
    if not 0 <= latest - revision <= REMEMBERED:
        return None
    products: dict[int, str] = {}
    for each in range(revision + 1, latest + 1):
        with parsing("the list of changes"):
            products.update(unpack(transaction.require(keys.changes(each % REMEMBERED))))
    return products
