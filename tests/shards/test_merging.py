import threading

import numpy as np
import pytest

from packshot.proto.errors import CatalogError
from packshot.shards import merge_policy, merging
from packshot.shards.interface import Delete, Put
from packshot.shards.local import LocalShard
from packshot.shards.merge_policy import MAX_IMAGES, MAX_SEGMENTS, plan_merge
from packshot.shards.snapshot import SegmentInfo

from .reference import WORDS, Model, assert_same_scan, random_image, random_query


def products(rng, first, stop, features=40):
    return [Put(f"p{number}", [random_image(rng, features)], {}) for number in range(first, stop)]


@pytest.mark.parametrize(("batch", "batches", "most_rewrites"), [(1, 20_000, 11), (256, 4000, 5)])
def test_the_policy_keeps_few_segments_and_rewrites_little(batch, batches, most_rewrites):
    segments, rewritten = [], 0
    for number in range(batches):
        segments.append(SegmentInfo(number, batch, 500 * batch))
        while sources := plan_merge(segments):
            images = sum(info.images for info in sources)
            segments = [info for info in segments if info not in sources]
            segments.append(SegmentInfo(sources[0].number, images, 500 * images))
            rewritten += images
            assert images <= MAX_IMAGES
        assert sum(info.images <= MAX_IMAGES / 2 for info in segments) <= MAX_SEGMENTS
    assert rewritten / (batch * batches) <= most_rewrites


def test_writes_during_a_merge_go_through_and_stay(shard, rng, small_parts, monkeypatch):
    monkeypatch.setattr(merge_policy, "MAX_SEGMENTS", 2)
    midway, resume, read_postings = threading.Event(), threading.Event(), merging._live_postings

    def pausing(*arguments):
        midway.set()
        assert resume.wait(30)
        return read_postings(*arguments)

    monkeypatch.setattr(merging, "_live_postings", pausing)
    model = Model()
    for writes in (products(rng, 0, 20), [Delete("p3")], products(rng, 20, 40), products(rng, 40, 60)):
        assert shard.write(writes) == model.write(writes)
    assert midway.wait(30)
    replaced = random_image(rng, image_id=model.get("p45").images[0].image_id)
    writes = [Delete("p4"), Delete("p30"), Put("p45", [replaced], {})]
    assert shard.write(writes) == model.write(writes)
    resume.set()
    shard.wait_for_merges()
    assert shard.stats().segments == 2
    assert_same_scan(shard, model, random_query(rng, 100, max_distance=64))
    np.testing.assert_array_equal(shard.word_counts(), model.word_counts())


def test_deletes_alone_free_the_space(shard, rng):
    shard.write(products(rng, 0, 200, 500))
    full = shard.used_bytes()
    shard.write([Delete(f"p{number}") for number in range(100)])
    shard.wait_for_merges()
    assert shard.used_bytes() < 0.53 * full
    shard.write([Delete(f"p{number}") for number in range(100, 200)])
    shard.wait_for_merges()
    assert shard.stats().segments == 0
    assert shard.used_bytes() < 0.01 * full


def test_the_file_stops_growing_under_churn_and_an_idle_reader(shard, rng):
    sizes = []
    for turn in range(150):
        first = 10 * (turn % 10)
        shard.write(
            [Delete(f"p{n}") for n in range(first, first + 10)] + products(rng, first, first + 10, 300)
        )
        shard.wait_for_merges()
        if turn == 0:
            shard.scan(random_query(rng))
        sizes.append(shard.stats().disk_bytes)
    assert sizes[-1] < 1.2 * sizes[100]
    assert sizes[-1] < 4 * shard.used_bytes()


def test_a_failed_merge_loses_nothing_and_is_cleared_away(folder, rng, small_parts, monkeypatch, caplog):
    def full_disk(*_):
        raise CatalogError("no space left")

    model = Model()
    with LocalShard.create(folder, WORDS, {}) as shard:
        with monkeypatch.context() as patch:
            patch.setattr(merging, "_publish", full_disk)
            for first in range(0, 90, 10):
                writes = products(rng, first, first + 10)
                assert shard.write(writes) == model.write(writes)
            shard.wait_for_merges()
        assert "no space left" in caplog.text
        assert shard.stats().segments == 9
        assert_same_scan(shard, model, random_query(rng, 100))
        shard.write([Delete(product_id) for product_id in model.products])
        shard.wait_for_merges()
        assert shard.stats().segments == 0
        assert shard.used_bytes() <= 32 << 10  # one page
