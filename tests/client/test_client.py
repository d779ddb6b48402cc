"""What holds for every kind of client. `open_shop` runs these against each."""

import io
import statistics
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageOps

from packshot.client import CatalogError, ImageError, InvalidArgumentError
from packshot.client.evaluation import box_iou
from packshot.client.synthetic import encode, packshot, photo_of


def recognised(shop, photo):
    best = shop.search(photo).best
    return best and best.product_id


@pytest.mark.parametrize("orientation", range(1, 9))
def test_products_are_found_and_located_in_every_orientation(stocked_shop, shots, orientation):
    overlaps, corner_errors = [], []
    for seed, shot in enumerate(shots):
        best = stocked_shop.search(shot.jpeg(orientation)).best
        assert best and best.product_id == f"sku-{seed}"
        overlaps.append(box_iou(best.box, shot.box))
        corner_errors.append(np.linalg.norm(np.subtract(best.outline, shot.corners), axis=1).max())
    assert statistics.median(overlaps) >= 0.9
    assert statistics.median(corner_errors) < 20


def test_coordinates_are_those_of_the_full_size_photo(stocked_shop):
    shot = photo_of(packshot(2, 1000), size=(2100, 2800), share=0.3)
    assert box_iou(stocked_shop.search(shot.jpeg(6)).best.box, shot.box) > 0.85


def test_every_way_to_pass_a_photo_finds_the_same(stocked_shop, shots, tmp_path):
    data = shots[1].jpeg(orientation=6)
    path = tmp_path / "photo.png"  # the wrong extension
    path.write_bytes(data)
    with path.open("rb") as file, Image.open(path) as turned:
        for photo in (path, str(path), data, bytearray(data), file, turned, np.asarray(shots[1].image)):
            best = stocked_shop.search(photo).best
            assert best.product_id == "sku-1" and box_iou(best.box, shots[1].box) > 0.85, type(photo)


def test_candidates_are_ranked_and_cut_at_top(stocked_shop, shots):
    result = stocked_shop.search(shots[0].jpeg(), top=3)
    ids, scores = zip(*((each.product_id, each.score) for each in result.candidates), strict=True)
    assert len(set(ids)) == len(ids) <= 3 and list(scores) == sorted(scores, reverse=True)
    assert result.timings_ms["total"] > 0
    assert [each.product_id for each in stocked_shop.search(shots[0].jpeg(), top=1).candidates] == ["sku-0"]


@pytest.mark.parametrize(("colour", "size"), [("white", (640, 480)), ("black", (1, 1)), ("grey", (1, 5000))])
def test_a_blank_photo_is_no_match(stocked_shop, colour, size):
    result = stocked_shop.search(encode(Image.new("RGB", size, colour)))
    assert result.status == "no_match" and result.best is None


def test_an_unknown_product_is_no_match(stocked_shop):
    statuses = [stocked_shop.search(photo_of(packshot(seed), seed).jpeg()).status for seed in range(100, 104)]
    assert statuses == ["no_match"] * 4


def test_one_client_serves_several_threads(stocked_shop, shots):
    photos = [shot.jpeg() for shot in shots]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda photo: stocked_shop.search(photo).candidates, photos))
    assert together == [stocked_shop.search(photo).candidates for photo in photos]


def test_bad_photos_and_options_are_clear_errors(stocked_shop, shots, files):
    root = files({"page.jpg": b"<html>", "cut.jpg": shots[0].jpeg()[:9000]})
    for name, cause in [("page", "not an image"), ("cut", "truncated"), ("gone", "No such file")]:
        with pytest.raises(ImageError, match=rf"{name}\.jpg: .*{cause}"):
            stocked_shop.search(root / f"{name}.jpg")
    with (root / "cut.jpg").open() as text_file:
        for photo, top in [(None, 5), (text_file, 5), (shots[0].image, 0)]:
            with pytest.raises(InvalidArgumentError):
                stocked_shop.search(photo, top)


def test_add_get_search_delete(shop, products, shots):
    metadata = {"name": "Thé", "price": 2.5, "tags": ["new"]}
    shop.add("other", packshot(1))
    product = shop.add("00123", products / "sku-0.jpg", metadata)
    assert shop.get("00123") == product and shop.get("123") is None
    assert product.metadata == metadata
    [image] = product.images
    assert image.source == str(products / "sku-0.jpg")
    best = shop.search(shots[0].jpeg()).best
    assert (best.product_id, best.image_id, best.metadata) == ("00123", image.image_id, metadata)
    stored = Image.open(io.BytesIO(shop.picture("00123", image.image_id)))
    assert np.abs(np.asarray(stored.resize(packshot(0).size), float) - np.asarray(packshot(0))).mean() < 12

    assert shop.delete("00123") and not shop.delete("00123")
    assert shop.get("00123") is None and shop.picture("00123", image.image_id) is None
    assert "00123" not in [each.product_id for each in shop.search(shots[0].jpeg()).candidates]
    assert (shop.stats().products, shop.stats().images) == (1, 1)


def test_images_add_up_until_replaced(shop, shots):
    shop.add("tea", [packshot(0), encode(packshot(1))], {"old": 1})
    assert len(shop.add("tea", packshot(2)).images) == 3
    assert [recognised(shop, shot.jpeg()) for shot in shots[:3]] == ["tea"] * 3
    assert shop.add("tea", packshot(3), {"new": 2}, replace=True).metadata == {"new": 2}
    assert [recognised(shop, shot.jpeg()) for shot in shots[:4]] == [None, None, None, "tea"]


def test_a_refused_add_changes_nothing(shop, products, files):
    before = shop.add("tea", packshot(0))
    bad = files({"page.jpg": b"<html>"}) / "page.jpg"
    with pytest.raises(ImageError, match=r"page\.jpg"):
        shop.add("tea", [products / "sku-1.jpg", bad], replace=True)
    for image, options in [
        ([], {}),
        ([packshot(1)] * 2, {"box": (0, 0, 9, 9)}),
        (packshot(1), {"box": (0, 0, 9)}),
        (packshot(1), {"metadata": []}),
    ]:
        with pytest.raises(InvalidArgumentError):
            shop.add("tea", image, replace=True, **options)
    assert shop.get("tea") == before


def test_a_box_indexes_only_that_part(shop, shots):
    left, right = packshot(0), packshot(1)
    both = Image.new("RGB", (left.width + right.width, left.height))
    both.paste(left)
    both.paste(right, (left.width, 0))
    shop.add("right", both, box=np.array([left.width, 0, *both.size]))
    assert box_iou(shop.search(shots[1].jpeg()).best.box, shots[1].box) > 0.85
    assert recognised(shop, shots[0].jpeg()) is None


def test_a_transparent_margin_is_no_part_of_the_box(shop, shots):
    shop.add("tea", encode(ImageOps.expand(packshot(1).convert("RGBA"), 200, (0, 0, 0, 0)), "PNG"))
    assert box_iou(shop.search(shots[1].jpeg()).best.box, shots[1].box) > 0.85


def test_ingest_loads_good_rows_and_reports_bad_ones_in_order(shop, files, products, shots):
    manifest = "image,product_id,price\ncut.jpg,a,1\ngone.jpg,b,2\nfront.jpg,007,2.50\nback.jpg,007,\n"
    root = files(
        {
            "list.csv": manifest.encode(),
            "cut.jpg": encode(packshot(9))[:5000],
            "front.jpg": encode(packshot(0)),
            "back.jpg": encode(packshot(1)),
        }
    )
    steps = []
    report = shop.ingest([root / "list.csv", products / "sku-2.jpg"], lambda *step: steps.append(step))
    assert (report.images, report.products) == (3, 2)
    cut, gone = report.failures
    assert cut.origin.endswith("list.csv, line 2") and cut.product_id == "a" and "truncated" in cut.cause
    assert gone.origin.endswith("line 3") and gone.image == str(root / "gone.jpg")
    assert steps == sorted(steps) and steps[-1] == (4, 4)
    assert shop.get("a") is None and shop.get("007").metadata == {"price": "2.50"}
    assert [recognised(shop, shot.jpeg()) for shot in shots[:3]] == ["007", "007", "sku-2"]


def test_ingesting_again_follows_the_files(shop, files, shots, monkeypatch):
    root = files({"in/tea.jpg": encode(packshot(0)), "elsewhere/.keep": b""})
    shop.ingest(root / "in")
    files({"in/tea.jpg": encode(packshot(1))})
    monkeypatch.chdir(root / "elsewhere")
    shop.ingest("../in")
    assert len(shop.get("tea").images) == 1
    assert [recognised(shop, shot.jpeg()) for shot in shots[:2]] == [None, "tea"]


def test_a_closed_client_refuses_calls(shop):
    shop.add("tea", packshot(0))
    shop.close()
    for call in (shop.stats, lambda: shop.add("tea", packshot(0))):
        with pytest.raises(CatalogError, match="closed"):
            call()
