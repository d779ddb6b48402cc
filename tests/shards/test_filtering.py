"""Filters within one shard."""

from dataclasses import replace

import numpy as np
import pytest

from packshot.shards import changes
from packshot.shards.interface import Amend, Delete, NearestQuery, Put

from .reference import query_for, random_image, random_query

METADATA = {
    "a": {"price": "2.50", "brand": "Arla", "tags": ["new", "sale"], "code": "00123"},
    "b": {"price": 10, "brand": "arla", "live": True, "code": 123},
    "c": {"price": "€1.299,00", "tags": [], "live": "TRUE"},
    "d": {"price": "call us", "brand": None, "live": False},
}


def passing(shard, filter):
    return "".join(product.product_id for product in shard.page("", 1000, filter))


@pytest.mark.parametrize(
    ("filter", "expected"),
    [
        ({}, "abcd"),
        ({"brand": "Arla"}, "a"),
        ({"brand": ["Arla", "arla"], "price": {"gt": 3}}, "b"),
        ({"brand": {"ne": "Arla"}}, "bcd"),
        ({"brand": {"exists": False}}, "cd"),
        ({"brand": []}, ""),
        ({"tags": "sale"}, "a"),
        ({"price": 2.5}, "a"),
        ({"price": "10"}, "b"),
        ({"price": {"gte": 10, "lte": 1299}}, "bc"),
        ({"code": 123}, "b"),
        ({"code": "00123"}, "a"),
        ({"live": True}, "bc"),
        ({"or": [{"live": False}, {"not": {"product_id": {"nin": ["a"]}}}]}, "ad"),
    ],
)
def test_what_passes(shard, filter, expected):
    shard.write([Put(name, [], metadata) for name, metadata in METADATA.items()])
    assert passing(shard, filter) == expected


@pytest.mark.parametrize("below", [5, 150])  # few pass, or most
def test_filtered_pages_follow_each_other_in_the_order_of_the_ids(shard, rng, below):
    numbers = {f"{'zé€😀'[n % 4]}{n}": n for n in rng.permutation(200).tolist()}
    shard.write([Put(name, [], {"n": n}) for name, n in numbers.items()])
    shard.write([Delete("z0")])
    found = [""]
    while page := shard.page(found[-1], 3, {"not": {"n": {"gte": below}}}):
        found += [product.product_id for product in page]
    assert found[1:] == sorted(name for name, n in numbers.items() if 0 < n < below)


def test_a_survey_tells_unknown_fields_and_ambiguous_numbers(shard):
    shard.write([Put("a", [], {"Price": "1,299"}), Put("b", [], {"Price": "2"})])
    unknown, known = shard.survey(["prize", "Price"])
    assert (unknown.present, unknown.similar) == (False, ["Price"])
    assert (known.present, known.numeric, known.ambiguous) == (True, True, {"a": "1,299"})


def test_the_500th_product_is_found_when_it_alone_passes(shard, rng):
    images = [
        replace(random_image(rng), embedding=np.ones(4, np.float16), signature=np.array([n, 0], np.uint64))
        for n in range(600)
    ]
    shard.write([Put(f"p{n}", [image], {"n": n}) for n, image in enumerate(images)])
    query = random_query(rng, products=600, images_per_product=1, count=300)
    late = shard.scan(query).hits[499]
    only = {"n": int(late.product_id[1:])}
    assert shard.scan(replace(query, products=1, filter=only)).hits == [late]
    nearest = NearestQuery(np.ones((1, 4), np.float32), np.zeros((1, 2), np.uint64), 1, only)
    assert shard.nearest(nearest).product_ids == [late.product_id]
    assert shard.scan(query_for(images[0])).hits[0].product_id == "p0"


def test_filters_follow_random_writes(shard, rng, monkeypatch):
    monkeypatch.setattr(changes, "REMEMBERED", 3)  # so that the columns are sometimes too old to mend
    prices = {}
    for _ in range(150):
        writes = []
        for name in rng.choice(list("abcdefgh"), 2).tolist():
            kind, price = rng.integers(3), int(rng.integers(10))
            if kind == 0:
                writes.append(Delete(name))
                prices.pop(name, None)
            else:
                writes.append(Put(name, [], {"price": price}) if kind == 1 else Amend(name, {"price": price}))
                if kind == 1 or name in prices:
                    prices[name] = price
        shard.write(writes)
        if rng.random() < 0.4:
            dear = "".join(sorted(name for name, price in prices.items() if price >= 5))
            assert passing(shard, {"not": {"price": {"lt": 5}}}) == dear
