"""Random writes, merges and reopening against a plain dictionary."""

import numpy as np
import pytest

from packshot.shards import merge_policy, segment
from packshot.shards.interface import Delete, Put
from packshot.shards.local import LocalShard

from .reference import Model, assert_same_scan, random_image, random_query

PRODUCTS = [f"sku {number} é" for number in range(25)]


def random_write(rng, words):
    product_id = str(rng.choice(PRODUCTS))
    if rng.random() < 0.2:
        return Delete(product_id)
    images = [
        random_image(
            rng, rng.choice([0, 5, 60, 130]), str(rng.choice(["", "a", "b", "c"])), f"{n:016x}", words
        )
        for n in rng.integers(0, 8, rng.integers(0, 4))
    ]
    metadata = {str(rng.integers(3)): [int(rng.integers(100)), None]}
    return Put(product_id, images, metadata, rng.random() < 0.15, rng.random() < 0.3)


def assert_same_contents(shard, model, words):
    assert [shard.get(key) for key in PRODUCTS] == [model.get(key) for key in PRODUCTS]
    images = model.images()
    fetched = shard.fetch([(key, image.image_id) for key, image in images])
    for (key, image), stored in zip(images, fetched, strict=True):
        assert (stored.record.picture, stored.metadata) == (image.picture, model.get(key).metadata)
        np.testing.assert_array_equal(stored.record.features.codes, image.features.codes)
        np.testing.assert_array_equal(stored.record.features.words, image.features.words)
    np.testing.assert_array_equal(shard.word_counts(), model.word_counts(words))
    assert (shard.stats().products, shard.stats().images) == (len(model.products), len(images))


@pytest.mark.parametrize(("seed", "words", "part_bits"), [(0, 300, 8), (1, 20, 20), (2, 70_000, 9)])
def test_random_history(seed, words, part_bits, folder, monkeypatch, caplog):
    monkeypatch.setattr(segment, "PART_BITS", part_bits)
    monkeypatch.setattr(merge_policy, "MAX_SEGMENTS", 3)
    rng, model = np.random.default_rng(seed), Model()
    shard = LocalShard.create(folder, words, {})
    for step in range(120):
        writes = [random_write(rng, words) for _ in range(rng.integers(1, 6))]
        assert shard.write(writes) == model.write(writes)
        if rng.random() < 0.1:
            shard.close()
            shard = LocalShard.open(folder)
            assert shard.stats().segments <= 3
        query = random_query(rng, int(rng.integers(1, 9)), int(rng.integers(1, 4)), words=words)
        assert_same_scan(shard, model, query)
        if step % 10 == 9:
            assert_same_contents(shard, model, words)
    shard.close()
    assert not caplog.records
