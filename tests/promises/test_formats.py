"""What a release stored opens in every later one.

`formats/N.tar.xz` holds a catalog and its backup as format N stored them. Such a file is never made again:
a new format adds one, with `python -m promises.test_formats` in the folder `tests`.
"""

import tarfile
import tempfile
from pathlib import Path

import pytest

from packshot.client import Client, check, reindex
from packshot.client.synthetic import encode, packshot
from packshot.shards.store import FORMAT_VERSION

from .support import picture, write_vocabulary

FORMATS = Path(__file__).with_name("formats")
PRODUCTS = {"tea": {"name": "Thé", "price": 2.5}, "oats": {"tags": ["new"]}, "soap": {}}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("way", ["catalog", "backup", "reindexed"])
def test_every_format_opens(version, way, tmp_path):
    with tarfile.open(FORMATS / f"{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / ("restored" if way == "backup" else "catalog")
    if way == "reindexed":
        reindex(folder, preset="default")
    with Client.open(folder) as shop:
        if way == "backup":
            shop.restore(tmp_path / "backup")
        assert {each.product_id: each.metadata for each in shop.list()} == PRODUCTS
        shop.add("rice", picture(9))
        for product_id in PRODUCTS:
            assert shop.search(tmp_path / f"{product_id}.jpg").best.product_id == product_id
    assert not check(folder).faults


def save_this_format(scratch):
    vocabulary = write_vocabulary(scratch / "words.npz", 1)
    with Client.open(scratch / "catalog", 2, model="none", vocabulary=vocabulary) as shop:
        for seed, (product_id, metadata) in enumerate([*PRODUCTS.items(), ("deleted", {})]):
            shop.add(product_id, packshot(seed, 160), metadata)
            (scratch / f"{product_id}.jpg").write_bytes(encode(packshot(seed, 160).rotate(20, expand=True)))
        shop.delete("deleted")
        shop.backup(scratch / "backup")
    with tarfile.open(FORMATS / f"{FORMAT_VERSION}.tar.xz", "x:xz") as archive:
        for pattern in ("catalog/*/*/data.mdb", "backup", *(f"{name}.jpg" for name in PRODUCTS)):
            for path in scratch.glob(pattern):
                archive.add(path, path.relative_to(scratch))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        save_this_format(Path(folder))
