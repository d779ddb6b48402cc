"""Several shards as one: routing by product, fan-out, and the merge of their answers."""

import copy
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context

from packshot.proto.calls import current_call
from packshot.proto.errors import ShardUnavailableError
from packshot.proto.results import Product
from packshot.shards.interface import (
    Amend,
    Delete,
    Hit,
    Put,
    ScanQuery,
    SetValue,
    Shard,
    StoredImage,
    top_products,
)


def place_of(product_id: str, shards: int) -> int:
    """Part of the stored format: the hash never changes."""
    return zlib.crc32(product_id.encode()) % shards


class ShardSet:
    def __init__(self, shards: Sequence[Shard]) -> None:
        self.shards = list(shards)
        self._pool = ThreadPoolExecutor(8 * len(shards), "packshot-fan-out")

    def owner(self, product_id: str) -> Shard:
        return self.shards[self._place(product_id)]

    def through(self, wrap: Callable[[Shard], Shard]) -> ShardSet:
        """A view for one call, on the same threads. It is not closed."""
        view = copy.copy(self)
        view.shards = [wrap(shard) for shard in self.shards]
        return view

    def ask_all[Answer](self, question: Callable[[Shard], Answer]) -> list[Answer]:
        """A call that allows partial results gets no answer from a missing shard."""
        answers = self._in_parallel(lambda place: question(self.shards[place]), range(len(self.shards)))
        return list(answers.values())

    def scan(self, query: ScanQuery) -> list[Hit]:
        """The images of the best products over all shards, best first."""
        hits = [hit for result in self.ask_all(lambda shard: shard.scan(query)) for hit in result.hits]
        return top_products(hits, query.products, query.images_per_product)

    def fetch(self, hits: Sequence[Hit]) -> list[StoredImage | None]:
        def ask(shard: Shard, own: list[Hit]) -> list[StoredImage | None]:
            return shard.fetch([(hit.product_id, hit.image_id) for hit in own])

        found = self._scatter(hits, [hit.product_id for hit in hits], ask)
        return [found.get(position) for position in range(len(hits))]

    def get_many(self, product_ids: Sequence[str]) -> dict[str, Product]:
        """Those that exist."""
        found = self._scatter(product_ids, product_ids, lambda shard, own: shard.get_many(own))
        return {product.product_id: product for product in found.values() if product}

    def write(self, writes: Sequence[Put | Amend | Delete]) -> list[bool]:
        """Each shard applies its share as one transaction."""
        found = self._scatter(writes, [w.product_id for w in writes], lambda shard, own: shard.write(own))
        return [found[position] for position in range(len(writes))]

    def set_values(self, values: dict[str, bytes]) -> None:
        self.ask_all(lambda shard: shard.write([SetValue(name, value) for name, value in values.items()]))

    def value(self, name: str) -> bytes | None:
        """Every shard stores the catalog's values, so the first that answers will do."""
        for place, shard in enumerate(self.shards[:-1]):
            if place not in current_call().missing:
                with suppress(ShardUnavailableError):
                    return shard.value(name)
        return self.shards[-1].value(name)

    def close(self) -> None:
        for shard in self.shards:
            shard.close()
        self._pool.shutdown()

    def _place(self, product_id: str) -> int:
        return place_of(product_id, len(self.shards))

    def _scatter[Item, Answer](
        self,
        items: Sequence[Item],
        product_ids: Iterable[str],
        ask: Callable[[Shard, list[Item]], list[Answer]],
    ) -> dict[int, Answer]:
        """Hand each shard the items of its own products; the answers come back by the items' positions."""
        positions: dict[int, list[int]] = defaultdict(list)
        for position, product_id in enumerate(product_ids):
            positions[self._place(product_id)].append(position)
        shares = self._in_parallel(
            lambda place: ask(self.shards[place], [items[i] for i in positions[place]]), positions
        )
        answers: dict[int, Answer] = {}
        for place, share in shares.items():
            answers.update(zip(positions[place], share, strict=True))
        return answers

    def _in_parallel[Answer](self, ask: Callable[[int], Answer], places: Iterable[int]) -> dict[int, Answer]:
        """By place. The caller's thread takes the first, so that one shard needs no pool."""
        call = current_call()
        call.remaining()
        places = [place for place in places if place not in call.missing]
        others = {place: self._pool.submit(copy_context().run, ask, place) for place in places[1:]}
        answers = {}
        for place in places:
            try:
                answers[place] = others[place].result() if place in others else ask(place)
            except ShardUnavailableError:
                if not call.partial or len(call.missing) == len(self.shards) - 1:
                    raise
                call.missing.add(place)
        return answers
