"""What the scenarios share: a small vocabulary, tiny pictures, and a catalog as a plain dictionary."""

import functools
import json
import os
import sys
import traceback
from contextlib import closing
from dataclasses import replace

from packshot.client import Client
from packshot.client.synthetic import encode, packshot
from packshot.cluster.backup import PUT
from packshot.proto.naming import image_id
from packshot.proto.requests import NewImage
from packshot.shards.contents import LocalContents, each_batch, each_digest
from packshot.shards.journal import POSITION
from packshot.vision.presets import DEFAULT

PICTURES = 12
IDS = [f"sku {number} é" for number in range(16)]


@functools.cache
def picture(seed):
    return encode(packshot(seed, 128))


@functools.cache
def id_of(seed):
    return image_id(NewImage(picture(seed)))


def write_vocabulary(path, branches=4):
    """A few branches of the one that ships, so that catalogs are small and open at once."""
    whole = DEFAULT.codebook()
    visual = whole.visual
    few = replace(
        visual,
        branches=visual.branches[:, :branches].copy(),
        leaves=visual.leaves[:branches],
        leaf_counts=None if visual.leaf_counts is None else visual.leaf_counts[:branches],
        medians=None,
    )
    path.write_bytes(replace(whole, visual=few).to_bytes())
    return path


def new_catalog(folder, shards=1):
    folder.parent.mkdir(parents=True, exist_ok=True)
    return Client.open(folder, shards, model="none", vocabulary=write_vocabulary(folder.with_suffix(".npz")))


def contents(shop):
    """By product id: the metadata, and the ids of the images."""
    return {each.product_id: [each.metadata, sorted(i.image_id for i in each.images)] for each in shop.list()}


def random_write(rng):
    """The name of a `Client` method, a product id, the seeds of pictures, metadata, and `replace`."""
    name = rng.choices(["add", "update", "delete"], [5, 2, 2])[0]
    seeds, metadata = rng.sample(range(PICTURES), rng.randint(1, 3)), {rng.choice("abc"): rng.getrandbits(32)}
    return name, rng.choice(IDS), seeds, metadata, rng.random() < 0.6


def perform(shop, write):
    name, product_id, seeds, metadata, replacing = write
    if name == "add":
        return shop.add(product_id, [picture(seed) for seed in seeds], metadata, replace=replacing)
    return shop.update(product_id, metadata, replacing) if name == "update" else shop.delete(product_id)


def after(state, write):
    """What `contents` should give once the write is done."""
    name, product_id, seeds, metadata, replacing = write
    if name == "delete" or (name == "update" and product_id not in state):
        return {key: value for key, value in state.items() if key != product_id}
    old_metadata, images = state.get(product_id, ({}, []))
    if name == "add":
        images = sorted({*([] if replacing else images), *map(id_of, seeds)})
    return state | {product_id: [({} if replacing else old_metadata) | metadata, images]}


def assert_searchable(shop, state, seed):
    """A picture finds all the products that have it first, and never a product that has gone."""
    found = [each.product_id for each in shop.search(picture(seed), len(state) + 1).candidates]
    holders = {product_id for product_id, (_, images) in state.items() if id_of(seed) in images}
    assert set(found[: len(holders)]) == holders and set(found) <= set(state), (found, holders)


def warm_up(folder):
    """Loads the kernels and draws the pictures, so that a forked child begins its work at once."""
    with new_catalog(folder) as shop:
        for seed in range(PICTURES):
            shop.add("warm", picture(seed))
        shop.search(picture(0))
        shop.search(picture(0), method="sparcl")


def fork(work):
    """Runs `work(tell)` in a child. Gives its pid, and the values that it tells, one a line of JSON."""
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        return pid, os.fdopen(reading)
    try:
        work(lambda value: os.write(writing, json.dumps(value).encode() + b"\n"))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def report(**figures):
    """A scenario's last line of output."""
    json.dump(figures, sys.stdout)
    print(flush=True)


def on_disk(replica):
    """Its last write, and every product with its records."""
    with closing(LocalContents(replica)) as stored:
        puts = [
            put for batch in each_batch(stored, [each.name for each in each_digest(stored)]) for put in batch
        ]
        return stored.values([POSITION]), list(map(PUT.dump, puts))
