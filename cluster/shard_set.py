"""Several shards as one: routing by product, fan-out, and the merge of their answers."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from packshot.shards.interface import Delete, Hit, Put, ScanQuery, SetValue, Shard, StoredImage

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class ShardSet:
    def __init__(self, shards: Sequence[Shard]) -> None:
        self.shards = list(shards)
        self._pool = ThreadPoolExecutor(8 * len(shards), "packshot-fan-out")

    def owner(self, product_id: str) -> Shard:
        return self.shards[self._place(product_id)]

    def ask_all(self, question: Callable[[Shard], Answer]) -> list[Answer]:
        return self._in_parallel(question, self.shards)

    def scan(self, query: ScanQuery) -> list[Hit]:
        """The images of the best products over all shards, best first."""
        hits = [hit for result in self.ask_all(lambda shard: shard.scan(query)) for hit in result.hits]
        hits.sort(key=lambda hit: (-hit.score, hit.product_id, hit.image_id))
        best = set(list(dict.fromkeys(hit.product_id for hit in hits))[: query.products])
        return [hit for hit in hits if hit.product_id in best]

    def fetch(self, hits: Sequence[Hit]) -> list[StoredImage | None]:
        def ask(shard: Shard, own: list[Hit]) -> list[StoredImage | None]:
            return shard.fetch([(hit.product_id, hit.image_id) for hit in own])

        return self._scatter(hits, [hit.product_id for hit in hits], ask)

    def write(self, writes: Sequence[Put | Delete]) -> list[bool]:
        """Each shard applies its share as one transaction."""
        return self._scatter(
            writes, [write.product_id for write in writes], lambda shard, own: shard.write(own)
        )

    def set_values(self, values: dict[str, bytes]) -> None:
        self.ask_all(lambda shard: shard.write([SetValue(name, value) for name, value in values.items()]))

    def value(self, name: str) -> bytes | None:
        return self.shards[0].value(name)

    def close(self) -> None:
        for shard in self.shards:
            shard.close()
        self._pool.shutdown()

    def _place(self, product_id: str) -> int:
        """Part of the stored format: the hash never changes."""
        return zlib.crc32(product_id.encode()) % len(self.shards)

    def _scatter(
        self,
        items: Sequence[Item],
        product_ids: Iterable[str],
        ask: Callable[[Shard, list[Item]], list[Answer]],
    ) -> list[Answer]:
        """Hand each shard the items of its own products; the answers come back in the items' order."""
        positions: dict[int, list[int]] = defaultdict(list)
        for position, product_id in enumerate(product_ids):
            positions[self._place(product_id)].append(position)
        shares = self._in_parallel(
            lambda place: ask(self.shards[place], [items[i] for i in positions[place]]), list(positions)
        )
        answers: dict[int, Answer] = {}
        for own, share in zip(positions.values(), shares, strict=True):
            answers.update(zip(own, share, strict=True))
        return [answers[position] for position in range(len(items))]

    def _in_parallel(self, call: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
        """The caller's thread takes the first item, so that one shard needs no pool."""
        others = [self._pool.submit(call, item) for item in items[1:]]
        return [*map(call, items[:1]), *(other.result() for other in others)]
