import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import pytest
from click.testing import CliRunner

from packshot.client import CatalogError, Client, InvalidArgumentError, check, reindex
from packshot.client.cli import main
from packshot.cluster.access import Access
from packshot.cluster.front import Front
from packshot.cluster.layout import first_layout, write_layout
from packshot.cluster.served import ServedCoordinator
from packshot.proto.calls import Call, calling
from packshot.proto.requests import CatalogOptions, NewImage
from packshot.shards import changes

from .support import (
    after,
    assert_searchable,
    contents,
    new_catalog,
    perform,
    picture,
    random_write,
    write_vocabulary,
)


@pytest.fixture
def folder(tmp_path):
    with new_catalog(tmp_path / "catalog", shards=2) as shop:
        for seed in range(6):
            shop.add(f"sku-{seed}", picture(seed), {"price": seed})
    return tmp_path / "catalog"


def test_a_new_vocabulary_keeps_products_and_pictures(folder, stored_products, tmp_path):
    with Client.open(folder) as shop:  # which stays open across the switch
        before = stored_products(shop)
        result = CliRunner().invoke(main, ["reindex", "--data", str(folder), "--preset", "default"])
        assert result.stdout.startswith("Reindexed 6 images"), result.output
        for product_id, put in stored_products(shop).items():
            old = before.pop(product_id)
            assert (put.metadata, put.images[0].picture) == (old.metadata, old.images[0].picture)
            assert old.images[0].features.words.max() < 1024 < put.images[0].features.words.max()
        assert not before and shop.search(picture(3)).best.metadata == {"price": 3}
    assert not check(folder).faults and [path.name for path in folder.iterdir()] == ["packshot-shards"]
    with pytest.raises(InvalidArgumentError, match="reindex"):
        Client.open(folder, vocabulary=folder.with_suffix(".npz"))


def test_without_options_the_answers_stay_and_the_files_shrink(folder):
    with Client.open(folder) as shop:
        shop._service._catalog().refresh_weights()
        answer, size = shop.search(picture(1), 6).candidates, shop.stats().disk_bytes
        assert reindex(folder) == 6
        assert shop.search(picture(1), 6).candidates == answer and shop.stats().disk_bytes < size


def test_a_model_is_added_kept_and_dropped(folder, stored_products):
    def image():
        return stored_products(shop)["sku-1"].images[0]

    with Client.open(folder) as shop:
        plain = image()
        reindex(folder, model="facebook/dinov2-small")
        embedded = image()
        assert embedded.embedding.shape == (768,) and (embedded.features.codes == plain.features.codes).all()
        assert "model" in shop.search(picture(9)).timings_ms and not check(folder).faults
        reindex(folder, preset="default")
        assert (image().embedding == embedded.embedding).all()
        reindex(folder, model="none")
        assert image().embedding is None and "model" not in shop.search(picture(9)).timings_ms


@pytest.mark.parametrize("remembered", [changes.REMEMBERED, 1])
def test_writes_and_searches_go_on_across_switches(folder, tmp_path, remembered, monkeypatch):
    monkeypatch.setattr(changes, "REMEMBERED", remembered)
    stop, rng = threading.Event(), random.Random(0)

    def write(state):
        while not stop.is_set():
            perform(shop, step := random_write(rng))
            state = after(state, step)
            assert contents(shop) == state
        return state

    def search():
        while not stop.wait(0.01):
            assert shop.search(picture(5), 30).candidates

    with Client.open(folder) as shop, ThreadPoolExecutor(2) as pool:
        writer, searcher = pool.submit(write, contents(shop)), pool.submit(search)
        try:
            for branches in (8, 2):
                reindex(folder, vocabulary=write_vocabulary(tmp_path / "other.npz", branches))
        finally:
            stop.set()
        searcher.result()
        state = writer.result()  # waits for its last write
        assert contents(shop) == state
        assert_searchable(shop, state, 5)
    assert not check(folder).faults


def test_a_server_goes_on_and_still_knows_a_retry(folder):
    def add_once():
        with calling(Call(request_id="first")):
            coordinator.add("tea", [NewImage(picture(7))], {}, False)

    with closing(ServedCoordinator.local(folder, CatalogOptions())) as coordinator:
        front = Front(coordinator, Access(), 0, 0)
        try:
            add_once()
            coordinator.delete("tea")
            reindex(folder, preset="default")
            assert httpx2.get(f"{front.url}/readyz", trust_env=False, timeout=60).is_success
            add_once()
            with Client.connect(front.address) as shop:
                assert shop.get("tea") is None and shop.search(picture(2)).best.product_id == "sku-2"
                assert shop.backup(folder / "backup") == 6
        finally:
            front.stop()


def test_a_refused_or_failed_reindex_changes_nothing(folder, tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    files = {path: path.read_bytes() for path in folder.rglob("data.mdb")}
    with pytest.raises(KeyboardInterrupt):
        reindex(folder, preset="default", progress=interrupt)
    with pytest.raises(CatalogError, match="no such folder"):
        reindex(folder, model=str(tmp_path / "absent"))
    with pytest.raises(CatalogError, match="no catalog"):
        reindex(tmp_path / "absent")
    write_layout(folder, first_layout(None, 2, ["local"]))
    with pytest.raises(CatalogError, match="belongs to a cluster"):
        reindex(folder)
    assert {path: path.read_bytes() for path in folder.rglob("data.mdb")} == files


def test_a_folder_that_was_moved_acknowledges_no_write(folder):
    with Client.open(folder) as shop:
        folder.rename(folder.with_name("elsewhere"))
        with pytest.raises(CatalogError, match="moved, deleted or replaced"):
            shop.add("lost", picture(0))
