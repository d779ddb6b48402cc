import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from packshot.proto.errors import InvalidArgumentError
from packshot.shards import merge_policy
from packshot.shards.interface import Delete, Put
from packshot.shards.local import LocalShard
from packshot.vision.coded import CodedFeatures

from .reference import WORDS, Model, assert_same_scan, query_for, random_image, random_query


def write_in_batches(shard, writes, size):
    for first in range(0, len(writes), size):
        shard.write(writes[first : first + size])


def arrays_of(features):
    return features.keypoints, features.words, features.codes


def catalog(rng, products=120):
    return [
        Put(f"p{rng.integers(products)}", [random_image(rng, rng.integers(0, 200))], {})
        for _ in range(2 * products)
    ]


@pytest.mark.parametrize("max_distance", [0, 18, 22, 64])
def test_scores_equal_plain_numpy(shard, rng, small_parts, max_distance):
    writes, model = catalog(rng), Model()
    write_in_batches(shard, writes, 100)
    model.write(writes)
    for products, images in [(1, 1), (7, 3), (1000, 1000)]:
        assert_same_scan(shard, model, random_query(rng, products, images, max_distance=max_distance))
        own = query_for(writes[5].images[0], products, images)
        assert_same_scan(shard, model, replace(own, max_distance=max_distance))


def test_one_burst_of_the_largest_image(shard, rng):
    writes, model = [Put(f"p{n}", [random_image(rng, 4096, words=1)], {}) for n in range(3)], Model()
    assert shard.write(writes) == model.write(writes)
    assert_same_scan(shard, model, random_query(rng, words=2))


def test_layout_and_sharding_change_no_bit(tmp_path, rng, monkeypatch):
    writes = catalog(rng)
    queries = [random_query(rng, 10, 2) for _ in range(10)]

    def answers(name, writes, batch):
        with LocalShard.create(tmp_path / name, WORDS, {}) as shard:
            write_in_batches(shard, writes, batch)
            return [shard.scan(query).hits for query in queries]

    whole = answers("whole", writes, len(writes))
    monkeypatch.setattr("packshot.shards.segment.PART_BITS", 7)
    assert answers("pieces", writes[::-1], 7) == whole
    thirds = [
        answers(f"third{n}", [w for w in writes if int(w.product_id[1:]) % 3 == n], 9) for n in range(3)
    ]
    for expected, *parts in zip(whole, *thirds, strict=True):
        hits = sorted((h for part in parts for h in part), key=lambda h: (-h.score, h.product_id, h.image_id))
        best = list(dict.fromkeys(hit.product_id for hit in hits))[:10]
        assert [hit for hit in hits if hit.product_id in best] == expected


def test_thousands_of_products_with_one_picture_tie_by_id(shard, rng):
    image = random_image(rng)
    ids = [f"p{number}" for number in rng.permutation(3000)]
    write_in_batches(shard, [Put(product_id, [image], {}) for product_id in ids], 700)
    shard.write([Delete("p0")])
    assert [hit.product_id for hit in shard.scan(query_for(image, 4)).hits] == sorted(ids)[1:5]


def test_a_product_with_thousands_of_images_crowds_out_no_other(shard, rng):
    image, model = random_image(rng), Model()
    copies = [replace(image, image_id=rng.bytes(8).hex()) for _ in range(2000)]
    writes = [Put("many", copies[:1000], {}), *catalog(rng, 10), Put("many", copies[1000:], {})]
    write_in_batches(shard, writes, 8)
    model.write(writes)
    assert_same_scan(shard, model, query_for(image, 3, 4))


def test_a_winners_weak_image_is_found_in_another_segment(shard, rng, monkeypatch):
    monkeypatch.setattr(merge_policy, "MAX_SEGMENTS", 100)
    image = random_image(rng, 50)

    def first(count):
        return replace(
            image,
            image_id=f"{count:016x}",
            features=CodedFeatures(*(array[:count] for array in arrays_of(image.features))),
        )

    shard.write([Put("winner", [first(50)], {})])
    shard.write(
        [Put("winner", [first(2)], {}), Put("second", [first(40)], {}), Put("third", [first(30)], {})]
    )
    hits = shard.scan(query_for(image, 2, 2)).hits
    assert [(h.product_id, int(h.image_id, 16)) for h in hits] == [
        ("winner", 50),
        ("second", 40),
        ("winner", 2),
    ]


def test_nothing_to_match_gives_no_hits(shard, rng):
    query = random_query(rng)
    assert shard.scan(query).hits == []
    shard.write([Put("blank", [random_image(rng, 0)], {})])
    assert shard.scan(query).hits == []
    shard.write(catalog(rng, 5))
    assert shard.scan(query).hits
    assert shard.scan(random_query(rng, count=0)).hits == []
    assert shard.scan(replace(query, weights=0 * query.weights)).hits == []


def test_strided_and_read_only_arrays_are_fine(shard, rng):
    shard.write(catalog(rng, 20))
    query = random_query(rng)
    arrays = [np.asfortranarray(array) for array in (*arrays_of(query.features), query.weights)]
    for array in arrays:
        array.flags.writeable = False
    assert shard.scan(replace(query, features=CodedFeatures(*arrays[:3]), weights=arrays[3])) == shard.scan(
        query
    )


def with_features(query, **changes):
    changed = {name: change(getattr(query.features, name)) for name, change in changes.items()}
    return replace(query, features=replace(query.features, **changed))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda q: with_features(q, words=lambda a: a + WORDS),
        lambda q: with_features(q, words=lambda a: a - WORDS),
        lambda q: with_features(q, words=lambda a: a.astype(float)),
        lambda q: with_features(q, codes=lambda a: a[1:]),
        lambda q: with_features(q, keypoints=lambda a: a[:, :3]),
        lambda q: with_features(q, keypoints=lambda a: a * np.float32("nan")),
        lambda q: replace(q, weights=q.weights[:, :1]),
        lambda q: replace(q, weights=-q.weights),
        lambda q: replace(q, weights=q.weights * np.float32("inf")),
        lambda q: replace(q, products=0),
        lambda q: replace(q, images_per_product=0),
        lambda q: replace(q, max_distance=65),
    ],
)
def test_a_malformed_query_is_refused(shard, rng, spoil):
    with pytest.raises(InvalidArgumentError):
        shard.scan(spoil(random_query(rng)))


def test_kernels_are_right_without_special_instructions():
    command = [
        sys.executable,
        "-P",
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        __file__,
        "-k",
        "plain_numpy",
    ]
    run = subprocess.run(
        command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, capture_output=True, text=True
    )
    assert "4 passed" in run.stdout, run.stdout + run.stderr
