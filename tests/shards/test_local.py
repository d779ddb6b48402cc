from dataclasses import replace

import lmdb
import numpy as np
import pytest

from packshot.proto.errors import CatalogError, CatalogNotFoundError, InvalidArgumentError
from packshot.proto.packing import pack, unpack
from packshot.shards import keys
from packshot.shards.interface import Delete, Put, SetValue
from packshot.shards.local import LocalShard
from packshot.shards.store import ShardExistsError
from packshot.shards.transaction import Transaction

from .reference import WORDS, query_for, random_features, random_image


def rewrite(folder, key, change):
    """Changes one stored value and its checksum, or deletes it if `change` gives None."""
    with lmdb.open(str(folder)) as environment, environment.begin(write=True, buffers=True) as raw:
        transaction = Transaction(raw)
        changed = change(bytes(transaction.get(key)))
        transaction.delete(key) if changed is None else transaction.put(key, changed)


def test_opening_no_catalog_creates_nothing(tmp_path):
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(CatalogNotFoundError):
            LocalShard.open(path)
    assert list(tmp_path.iterdir()) == []


def test_a_creation_that_was_cut_short_can_be_repeated(folder):
    lmdb.open(str(folder)).close()
    with pytest.raises(CatalogNotFoundError):
        LocalShard.open(folder)
    with LocalShard.create(folder, WORDS, {"name": b"value"}) as shard:
        assert shard.value("name") == b"value"


def test_creating_twice_keeps_the_first(folder):
    with LocalShard.create(folder, WORDS, {"name": b"first"}), pytest.raises(ShardExistsError):
        LocalShard.create(folder, WORDS, {"name": b"second"})
    with pytest.raises(ShardExistsError):
        LocalShard.create(folder, WORDS, {"name": b"second"})
    with LocalShard.open(folder) as shard:
        assert (shard.value("name"), shard.value("other"), shard.words) == (b"first", None, WORDS)
        assert shard.write([SetValue("name", b""), SetValue("other", b"new")]) == [True, False]
        assert (shard.value("name"), shard.value("other")) == (b"", b"new")


def test_a_newer_format_is_refused(folder):
    LocalShard.create(folder, WORDS, {}).close()
    rewrite(folder, keys.FORMAT, lambda _: pack({"version": 99}))
    with pytest.raises(CatalogError, match="format 99"):
        LocalShard.open(folder)


def test_a_file_that_is_no_database_is_refused(tmp_path):
    (tmp_path / "data.mdb").write_bytes(b"text " * 5000)
    with pytest.raises(CatalogError, match="cannot use"):
        LocalShard.open(tmp_path)


def test_a_truncated_file_is_refused(folder, rng):
    with LocalShard.create(folder, WORDS, {}) as shard:
        for number in range(3):
            shard.write([Put(f"p{number}-{n}", [random_image(rng, 500)], {}) for n in range(20)])
    content = (folder / "data.mdb").read_bytes()
    (folder / "data.mdb").write_bytes(content[: len(content) * 9 // 10])
    with pytest.raises(CatalogError, match="cut short"):
        LocalShard.open(folder)


def test_a_file_without_its_unwritten_last_pages_opens(folder, rng):
    with LocalShard.create(folder, WORDS, {}) as shard:
        for _ in range(5):  # leaves free pages, which the last commit uses in place of the file's end
            shard.write([SetValue("name", bytes(30_000))])
        shard.write([Put("gone", [replace(random_image(rng), picture=bytes(1 << 20))], {}), Delete("gone")])
        assert shard.stats().disk_bytes < 1 << 20
    with LocalShard.open(folder) as shard:
        assert shard.value("name") == bytes(30_000)


@pytest.mark.parametrize(
    ("key", "change"),
    [
        (keys.MANIFEST, lambda old: old[:-1]),
        (keys.segment_header(1), lambda old: None),
        (keys.segment_header(1), lambda old: pack(unpack(old) | {"starts": unpack(old)["starts"] * 9})),
        (keys.segment_header(1), lambda old: pack(unpack(old) | {"products": "text"})),
        (keys.postings(1, 0), lambda old: old[:100]),
        (keys.postings(1, 0), lambda old: old[: 8 * 40] + b"\xff" * (len(old) - 8 * 40)),
        (keys.product_id(0), lambda old: None),
    ],
)
def test_damage_is_an_error_and_no_crash(folder, rng, key, change):
    image = random_image(rng, 40)
    with LocalShard.create(folder, WORDS, {}) as shard:
        shard.write([Put("p", [image], {})])
    rewrite(folder, key, change)
    with LocalShard.open(folder) as shard, pytest.raises(CatalogError, match="damaged"):
        shard.scan(query_for(image))


def test_a_record_comes_back_to_the_stated_precision(shard, rng):
    product_id, metadata = "é\0/" * 64, {"big": 10**30, "nested": {"list": [1.5, None, True, "\U0001f600"]}}
    image = random_image(rng, 4096, source="caf\udce9.jpg")  # a file name that is not UTF-8
    image.features.keypoints[:2] = [[-0.5, 1023.5, 0.6, 0], [1023.5, -0.5, 1500, 2 * np.pi]]
    shard.write([Put(product_id, [image], metadata)])
    stored, *absent = shard.fetch(
        [(product_id, image.image_id), (product_id, "0" * 16), ("x", image.image_id)]
    )
    assert absent == [None, None]
    assert (replace(stored.record, features=None), stored.metadata) == (
        replace(image, features=None),
        metadata,
    )
    given, kept = image.features.keypoints, stored.record.features.keypoints
    np.testing.assert_allclose(kept[:, :2], given[:, :2], rtol=0, atol=1 / 64)
    np.testing.assert_allclose(kept[:, 2], given[:, 2], rtol=0.018)
    assert np.abs(np.angle(np.exp(1j * (kept[:, 3] - given[:, 3])))).max() <= np.pi / 255


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rng, image: Put("b", [replace(image, image_id="not hex")], {}),
        lambda rng, image: Put("b", [replace(image, size=(1025, 10))], {}),
        lambda rng, image: Put("b", [replace(image, features=random_features(rng, 4097))], {}),
        lambda rng, image: Put("b", [replace(image, features=random_features(rng, 9, 3))], {}),
        lambda rng, image: Put("b", [random_image(rng, words=100 * WORDS)], {}),
        lambda rng, image: Put("b", [], {"price": float("nan")}),
        lambda rng, image: Put("b", [], {"raw": b"bytes"}),
        lambda rng, image: Put("", [image], {}),
    ],
)
def test_one_bad_write_undoes_its_batch(shard, rng, spoil):
    image = random_image(rng)
    shard.write([Put("old", [image], {})])
    with pytest.raises(InvalidArgumentError):
        shard.write([Delete("old"), Put("a", [image], {}), spoil(rng, image)])
    assert shard.get("a") is None
    assert [hit.product_id for hit in shard.scan(query_for(image)).hits] == ["old"]


def test_an_image_of_500_features_takes_under_16_kb(folder, rng):
    with LocalShard.create(folder, 65536, {}) as shard:
        shard.write(
            [
                Put(f"sku-{n}", [random_image(rng, 500, f"/photos/{n}.jpg", words=65536)], {})
                for n in range(2000)
            ]
        )
        assert shard.stats().disk_bytes / 2000 < 16_000
