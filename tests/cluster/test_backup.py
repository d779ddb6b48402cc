"""Backups move a catalog, unchanged, between shard counts and between embedded and served."""

import threading
from contextlib import ExitStack, closing, contextmanager

import pytest
from click.testing import CliRunner

from packshot.client import BackupError, CatalogError, Client, InvalidArgumentError
from packshot.client.cli import main
from packshot.client.synthetic import encode, packshot
from packshot.cluster.access import Access
from packshot.cluster.backup import PUT
from packshot.cluster.front import Front
from packshot.cluster.served import ServedCoordinator
from packshot.proto.backup_file import read_parts
from packshot.proto.requests import CatalogOptions


@contextmanager
def served(folder, **options):
    with (
        closing(ServedCoordinator.local(folder, CatalogOptions(**options))) as coordinator,
        ExitStack() as stack,
    ):
        front = Front(coordinator, Access(), 0)
        stack.callback(front.stop)
        yield stack.enter_context(Client.connect(front.address)), coordinator


@pytest.fixture(scope="module")
def original(products, tmp_path_factory):
    """A catalog's client, and its backup."""
    folder = tmp_path_factory.mktemp("original")
    with Client.open(folder, 2, model="none") as shop:
        shop.ingest(products)
        shop.add("sku-0", [packshot(20), packshot(21)], {"name": "Thé", "ean": 2**60})
        shop._service._catalog().refresh_weights()
        assert shop.backup(folder / "backup") == 8
        yield shop, folder / "backup"


def assert_same(one, other, stored_products, shots):
    first, second = ({name: PUT.dump(put) for name, put in stored_products(s).items()} for s in (one, other))
    assert first == second and len(first) >= 8
    for shot in shots[:3]:
        assert one.search(shot.jpeg(), 8).candidates == other.search(shot.jpeg(), 8).candidates


@pytest.mark.parametrize("shards", [None, 1, 3])
def test_restore_into_a_folder(original, shards, stored_products, shots, tmp_path):
    shop, file = original
    options = ["--shards", str(shards)] if shards else []
    result = CliRunner().invoke(main, ["restore", str(file), "--data", str(tmp_path), *options])
    assert result.stdout.startswith(f"Restored 10 images of 8 products into {shards or 2} shard")
    with Client.open(tmp_path) as restored:
        assert_same(shop, restored, stored_products, shots)
        with pytest.raises(CatalogError, match="already a catalog"):
            restored.restore(file)


def test_an_interrupted_restore_into_a_server_can_be_finished_once(
    original, stored_products, shots, tmp_path
):
    shop, file = original
    with served(tmp_path, shards=3, model="none") as (remote, coordinator):
        with pytest.raises(BackupError, match="cut short"):
            coordinator.restore([b"".join(read_parts(file))[:-20]])
        remote.add("sku-0", packshot(0))  # as if the first batch had been written
        assert remote.restore(file).products == 8
        assert_same(shop, remote, stored_products, shots)
        with pytest.raises(BackupError, match="not empty"):
            remote.restore(file)


def test_the_model_and_its_embeddings_move_with_the_catalog(products, stored_products, shots, tmp_path):
    with served(tmp_path / "first", shards=2, model="facebook/dinov2-small") as (remote, _):
        remote.ingest(products)
        remote.backup(tmp_path / "backup")
        with Client.open(tmp_path / "second", 1) as restored:
            restored.restore(tmp_path / "backup")
            assert_same(remote, restored, stored_products, shots)
    with served(tmp_path / "third", model="none") as (other, _), pytest.raises(BackupError, match="another"):
        other.restore(tmp_path / "backup")
    with pytest.raises(InvalidArgumentError, match="its own"):
        Client.open(tmp_path / "fourth", model="none").restore(tmp_path / "backup")


def test_a_backup_under_writes_has_every_product_whole(stored_products, tmp_path):
    pictures = [encode(packshot(seed, 32)) for seed in range(6)]
    stop = threading.Event()

    def rewrite():
        turn = 0
        while not stop.is_set():
            turn += 1
            shop.add("tea", pictures[turn % 3 : turn % 3 * 2 + 1], {"turn": turn}, replace=True)

    with Client.open(tmp_path, model="none") as shop:
        shop.add("tea", pictures[0], {"turn": 0})
        (writer := threading.Thread(target=rewrite)).start()
        try:
            turns = set()
            while len(turns) < 12 and writer.is_alive():
                tea = stored_products(shop)["tea"]
                turns.add(tea.metadata["turn"])
                assert len(tea.images) == tea.metadata["turn"] % 3 + 1
        finally:
            stop.set()
            writer.join()
    assert len(turns) == 12


def test_a_damaged_backup_leaves_nothing_and_no_other_file_is_overwritten(original, tmp_path):
    shop, file = original
    whole = file.read_bytes()
    for content, cause in [
        (whole[:-9], "cut short"),
        (whole[:-99] + b"x" + whole[-98:], "damaged"),
        (b"x" * 99, "not a"),
    ]:
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(BackupError, match=cause):
            Client.open(tmp_path / "catalog").restore(tmp_path / "bad")
    with pytest.raises(BackupError, match="not a Packshot backup"):
        shop.backup(tmp_path / "bad")
    assert [path.name for path in tmp_path.iterdir()] == ["bad"] and (
        tmp_path / "bad"
    ).read_bytes() == b"x" * 99
