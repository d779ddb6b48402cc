"""A shop's daily work, on every kind of client: exports that change, filters, lists and updates."""

import json
import shutil
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from packshot.client import Client, InvalidArgumentError, SyncRefusedError
from packshot.client.evaluation import box_iou
from packshot.client.synthetic import encode, packshot
from packshot.cluster import uploads
from packshot.cluster.records import Recorder


@pytest.fixture
def export(products, tmp_path):
    """Writes a manifest of these lines, beside the images in/sku-0.jpg to in/sku-7.jpg."""
    shutil.copytree(products, tmp_path / "in")

    def write(*lines, header="image,product_id,price,sale"):
        (tmp_path / "export.csv").write_text("\n".join([header, *lines]))
        return tmp_path / "export.csv"

    return write


def rows(count):
    return [f"in/sku-{seed}.jpg,p{seed},{seed}.50,yes" for seed in range(count)]


def ids(products):
    return [each.product_id for each in products]


def test_list_filters_and_updates(shop, export, shots):
    shop.ingest(export(*rows(5)))
    assert ids(shop.list()) == ["p0", "p1", "p2", "p3", "p4"] and shop.list()[2] == shop.get("p2")
    assert ids(shop.list(after="p1", limit=2)) == ["p2", "p3"]
    cheap = {"price": {"lt": 2}}
    assert ids(shop.list(cheap)) == ["p0", "p1"]
    assert shop.search(shots[3].jpeg(), filter=cheap).status == "no_match"

    images = shop.get("p3").images
    changed = shop.update("p3", {"price": 1, "sale": None, "tags": ["a", "b"]})
    assert (changed.metadata, changed.images) == ({"price": 1, "tags": ["a", "b"]}, images)
    assert shop.search(shots[3].jpeg(), filter=cheap).best.metadata == changed.metadata
    assert ids(shop.list({"or": [{"tags": "b"}, {"not": cheap}]}, after="p2")) == ["p3", "p4"]
    assert shop.update("p3", {"new": True}, replace=True).metadata == {"new": True}
    assert shop.update("absent", {"price": 1}) is None and shop.get("absent") is None
    shop.delete("p0")
    assert ids(shop.list(cheap)) == ["p1"]
    for method in ("auto", "regional", "sparcl"):
        found = shop.search(shots[3].jpeg(), filter={"product_id": ["p1", "p2"]}, method=method)
        assert set(ids(found.candidates)) <= {"p1", "p2"} and found.best is None

    for wrong, cause in [
        ({"Prize": 1}, "did you mean 'price'"),
        ({"sale": {"gt": 1}}, "no product has a number"),
        ({"price": {"below": 1}}, "takes eq"),
        ("price", "a filter is a dict"),
    ]:
        with pytest.raises(InvalidArgumentError, match=cause):
            shop.search(shots[3].jpeg(), filter=wrong)
        with pytest.raises(InvalidArgumentError, match=cause):
            shop.list(wrong)
    for page in ({"limit": 0}, {"after": "x" * 600}):
        with pytest.raises(InvalidArgumentError):
            shop.list(**page)


def test_a_sync_follows_the_export_and_refuses_one_that_is_cut_short(shop, export):
    shop.ingest(export(*rows(7), "in/sku-7.jpg,p0,,"))
    shop.update("p1", {"note": "ours"})
    before = shop.list()
    with pytest.raises(SyncRefusedError, match="5 of the catalog's 7 products"):
        shop.ingest(export("in/sku-0.jpg,p0,9,", "in/sku-1.jpg,p1,9,"), sync=True)
    today = export("in/sku-0.jpg,p0,0.50,yes", "in/sku-1.jpg,p1,9,", "gone.jpg,p2,,", *rows(6)[3:])
    rehearsed = shop.ingest(today, sync=True, dry_run=True)
    assert shop.list() == before
    for report in (rehearsed, shop.ingest(today, sync=True)):
        assert (report.unchanged, report.updated, report.trimmed, report.removed) == (5, 1, 2, ["p6"])
        assert ids(report.failures) == ["p2"]
    p0, p1, *others = shop.list()
    assert p0.images == before[0].images[:1] and p1.metadata == {"price": "9", "note": "ours"}
    assert others == before[2:6] and shop.stats().images == 6
    assert shop.ingest(export(*rows(5), "in/sku-5.jpg,,,"), sync=True).removed == []  # it may be p5's row
    assert shop.ingest(export(*rows(1)), sync=True, max_removal=1).removed == ids(before[1:6])
    assert ids(shop.list()) == ["p0"]


def test_a_sync_refuses_to_lose_most_images(export, tmp_path):
    with Client.open(tmp_path / "catalog", model="none") as shop:
        shop.ingest(export(*(f"in/sku-{seed}.jpg,p{seed % 2},," for seed in range(6))), sync=True)
        with pytest.raises(SyncRefusedError, match="4 of the catalog's 6 images"):
            shop.ingest(export(*rows(2)), sync=True)


def test_a_sync_refuses_a_file_that_ends_within_a_row(export, tmp_path):
    with Client.open(tmp_path / "catalog", model="none") as shop:
        shop.ingest(export(*rows(5)))
        before = shop.list()
        with pytest.raises(SyncRefusedError, match="line 6: the file ends in the middle"):
            shop.ingest(export(*rows(4), "in/sku-4.jpg,p"), sync=True)
        assert shop.list() == before


def test_a_sync_takes_a_field_only_from_products_whose_source_has_its_column(export, tmp_path):
    sources = [export("in/sku-0.jpg,tea,,"), tmp_path / "in" / "sku-1.jpg"]
    with Client.open(tmp_path / "catalog", model="none") as shop:
        shop.ingest(sources)
        for product_id in ("tea", "sku-1"):
            shop.update(product_id, {"price": 2})
        shop.ingest(sources, sync=True)
        assert [each.metadata for each in shop.list()] == [{"price": 2}, {}]


def test_only_new_content_is_worked_on(export, tmp_path, monkeypatch):
    drafted, draft = [], Recorder.draft
    monkeypatch.setattr(Recorder, "draft", lambda self, image: drafted.append(image) or draft(self, image))
    monkeypatch.setattr(uploads, "MOST_MOVED", 1)
    first, second = (tmp_path / "in" / f"sku-{seed}.jpg" for seed in range(2))
    with Client.open(tmp_path / "catalog", model="none") as shop:
        shop.ingest(export("in/sku-0.jpg,tea,1,", "in/sku-1.jpg,tea,2,", "in/sku-2.jpg,oats,3,"))
        old = shop.get("tea").images
        assert shop.ingest(tmp_path / "export.csv").updated == 0
        report = shop.ingest(export("in/sku-0.jpg,tea,1,", "in/sku-1.jpg,tea,5,"))
        assert (report.unchanged, report.updated, shop.get("tea").metadata) == (2, 1, {"price": "5"})
        assert len(drafted) == 3

        first.replace(second)  # a new front picture: the old ones are renumbered
        first.write_bytes(encode(packshot(20)))
        report = shop.ingest(export("in/sku-0.jpg,tea,,", "in/sku-1.jpg,tea,,", "in/sku-3.jpg,oats,,"))
        new = shop.get("tea").images
        assert [each.source for each in new] == [str(first), str(second)] and report.unchanged == 1
        assert new[1].image_id == old[0].image_id and len(drafted) == 5
        assert len(shop.get("oats").images) == 2


def test_small_blank_and_shared_images_are_reported(shop, export, files):
    blank = encode(Image.new("RGB", (500, 500), "white"))
    files({"small.jpg": encode(packshot(9, 60)), "blank.jpg": blank, "cut.jpg": encode(packshot(0))[:5000]})
    files({"again.png": encode(packshot(1, 400), "PNG")})
    lines = [
        *rows(3),
        "small.jpg,s,,",
        "blank.jpg,b,,",
        "cut.jpg,c,,",
        "in/sku-0.jpg,twin,,",
        "again.png,q,,",
    ]
    for dry_run in (True, False):
        report = shop.ingest(export(*lines), dry_run=dry_run)
        small, empty = report.warnings
        assert "too small" in small.cause and small.origin.endswith("line 5")
        assert (empty.product_id, empty.cause) == ("b", "the image is blank")
        assert ids(report.failures) == ["c"] and report.images == 7
        assert [each.product_ids for each in report.duplicates] == [["p0", "twin"]]
    assert shop.duplicates() == report.duplicates
    alike = [(each.product_ids, each.identical) for each in shop.duplicates(similar=True)]
    assert alike == [(["p0", "twin"], True), (["p1", "q"], False)]


def test_a_relative_box_is_a_share_of_the_image(shop, export, files, shots):
    both = Image.new("RGB", (2 * packshot(1).width, packshot(1).height))
    both.paste(packshot(0))
    both.paste(packshot(1), (packshot(1).width, 0))
    files({"both.jpg": encode(both)})
    manifest = export("both.jpg,right,0.5,0,1,1,true", header="image,product_id,x1,y1,x2,y2,relative_box")
    assert [shop.ingest(manifest).unchanged for _ in range(2)] == [0, 1]
    assert box_iou(shop.search(shots[1].jpeg()).best.box, shots[1].box) > 0.85
    assert shop.search(shots[0].jpeg()).best is None


@pytest.fixture
def website(products, monkeypatch):
    """Serves the products on loopback, and the first as any name in its set `mended`."""
    mended, done = set(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path[1:].removeprefix("download?token=").partition("?")[0]
            file = products / ("sku-0.jpg" if name in mended else name)
            if file.name == "stall":
                done.wait()
            with suppress(OSError):
                self.send_response(404 if file.name == "gone" else 200)
                self.end_headers()
                self.wfile.write(file.read_bytes() if file.exists() else b"<html>Please log in")

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", mended
        done.set()
        server.shutdown()


def test_a_bad_url_fails_its_own_row_which_can_be_ingested_again(
    shop, export, website, shots, tmp_path, monkeypatch
):
    monkeypatch.setenv("PACKSHOT_FETCH_SECONDS", "3")
    (url, mended), failed = website, tmp_path / "failed.jsonl"
    names = ["stall", "sku-1.jpg", "gone", "page", "sku-2.jpg"]
    manifest = export(*(f"{url}/{name}?token=hidden,{name},2," for name in names), "in/sku-3.jpg,file,,")
    report = shop.ingest(manifest, failed=failed)
    assert ids(report.failures) == ["stall", "gone", "page"] and "hidden" not in repr([report, shop.list()])
    for failure, cause in zip(report.failures, ("timed out", "404", "HTML"), strict=True):
        assert cause in failure.cause
    assert shop.search(shots[2].jpeg()).best.product_id == "sku-2.jpg"
    assert json.loads(failed.read_text().splitlines()[1])["image"] == f"{url}/gone?token=hidden"
    mended.update(["stall", "gone", "page"])
    assert shop.ingest(failed, failed=failed).images == 3 and not failed.exists()
    assert shop.get("gone").metadata == {"price": "2"}
    assert ids(shop.list()) == sorted([*names, "file"])


def test_urls_that_differ_only_in_a_token_are_different_images(export, website, tmp_path):
    manifest = export(*(f"{website[0]}/download?token=sku-{seed}.jpg,tea,," for seed in range(2)))
    with Client.open(tmp_path / "catalog", model="none") as shop:
        for unchanged in (0, 2):
            assert shop.ingest(manifest, sync=True).unchanged == unchanged
            assert len(shop.get("tea").images) == 2 and "token" not in repr(shop.get("tea"))
