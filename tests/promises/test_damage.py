import json
import shutil

import lmdb
import pytest
from click.testing import CliRunner

from packshot.client import CatalogError, Client, check, reindex
from packshot.client.cli import main
from packshot.proto.packing import pack, unpack
from packshot.shards import keys
from packshot.shards.transaction import Transaction

from .support import id_of, new_catalog, picture

IMAGE = 0, int(id_of(0), 16)  # of the first product


@pytest.fixture
def folder(tmp_path):
    with new_catalog(tmp_path / "catalog") as shop:
        for seed, name in enumerate(["tea", "oats", "soap"]):
            shop.add(name, picture(seed), {"price": 1000 + seed})
    return tmp_path / "catalog"


def edit(folder, change):
    with lmdb.open(str(folder / "packshot-shards/0")) as database, database.begin(write=True) as raw:
        change(raw)


def flip(key):
    return lambda raw: raw.put(key, bytes([raw.get(key)[0] ^ 1]) + raw.get(key)[1:])


def run_check(folder, *options):
    return CliRunner().invoke(main, ["check", "--data", str(folder), *options])


def test_a_sound_catalog_passes_and_no_catalog_is_an_error(folder, tmp_path):
    result = run_check(folder)
    assert (result.exit_code, result.stdout) == (
        0,
        "No damage in 3 images of 3 products, in 1 shard folder\n",
    )
    assert json.loads(run_check(folder, "--json").stdout)["faults"] == []
    assert "there is no catalog" in run_check(tmp_path / "absent").stderr


@pytest.mark.parametrize(
    ("key", "name"),
    [
        (keys.picture(*IMAGE), f"the picture of image {id_of(0)} of product 'tea'"),
        (keys.features(*IMAGE), f"the list of features of image {id_of(0)} of product 'tea'"),
        (keys.product("tea"), "product 'tea'"),
        (keys.postings(1, 0), "a part of segment 1"),
        (keys.value("vocabulary"), "the value 'vocabulary'"),
    ],
    ids=range(5),
)
def test_a_flipped_bit_is_named_and_fails_the_search(folder, key, name):
    edit(folder, flip(key))
    result = run_check(folder)
    assert result.exit_code == 1 and f"packshot-shards/0: {name} fails its checksum\n" in result.stdout
    with pytest.raises(CatalogError, match="fails its checksum"), Client.open(folder) as shop:
        shop.search(picture(0))


def test_a_damaged_key_does_not_pass_for_a_deleted_product(folder):
    data = folder / "packshot-shards/0/data.mdb"
    data.write_bytes(data.read_bytes().replace(b"Ptea", b"Ptda"))
    with Client.open(folder) as shop:
        for use in (lambda: shop.get("tea"), lambda: shop.search(picture(0)), shop.list):
            with pytest.raises(CatalogError, match="damaged"):
                use()


def test_the_remedies_that_the_docs_give_work(folder):
    edit(folder, flip(keys.picture(*IMAGE)))
    edit(folder, flip(keys.postings(3, 0)))
    with Client.open(folder) as shop:
        shop.add("tea", picture(0), replace=True)
        reindex(folder)
        assert not check(folder).faults and shop.search(picture(1)).best.product_id == "oats"


def test_records_and_index_are_compared(folder):
    def swap_features(raw):
        sealed = Transaction(raw)
        sealed.put(keys.features(*IMAGE), sealed.get(keys.features(2, int(id_of(1), 16))))
        sealed.delete(keys.product("soap"))

    edit(folder, swap_features)
    faults = "\n".join(check(folder).faults)
    assert "product 'tea'" in faults and f"image {id_of(2)} is indexed, but no product has it" in faults
    assert "there are 2 products, and there should be 3" in faults


def test_missing_foreign_and_newer_shards_are_named(folder, tmp_path):
    def newer(raw):
        sealed = Transaction(raw)
        sealed.put(keys.FORMAT, pack(unpack(sealed.get(keys.FORMAT)) | {"version": 99}))

    with new_catalog(wide := tmp_path / "wide", shards=3) as shop:
        shop.add("tea", picture(0))
    for place in (1, 2):
        shutil.rmtree(wide / f"packshot-shards/{place}")
    shutil.copytree(folder / "packshot-shards/0", wide / "packshot-shards/1")
    assert check(wide).faults == [
        "packshot-shards/1: it belongs to another catalog than the shards before it",
        "packshot-shards/2: the shard is missing",
    ]
    edit(folder, newer)
    assert "format 99" in check(folder).faults[0]


@pytest.mark.parametrize("rounds", [20, pytest.param(2000, marks=pytest.mark.long)])
def test_random_damage_gives_the_right_answer_or_an_error(scenario, rounds):
    figures = scenario("damage", rounds)
    assert figures["refused"] and not figures["bad"]
    assert figures.get("died on a page that check named", 0) <= 1 + rounds // 100
