"""When the search stops, what the model adds, and that the sharding changes nothing."""

import dataclasses

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from packshot.client import Client
from packshot.client.synthetic import encode, packshot, photo_of

MODEL = "facebook/dinov2-small"


def plain_thing(kind, seed):
    """Soft shapes with no print, and so with nothing for local features."""
    random = np.random.default_rng(seed)
    picture = Image.new("RGB", (320, 320), "white")
    draw = ImageDraw.Draw(picture)
    x, y, size = *random.uniform(145, 175, 2), random.uniform(90, 120)
    if kind == "orange":
        draw.circle((x, y), size, (240, 140, 20))
    elif kind == "cucumber":
        draw.ellipse((x - size * 1.2, y - size / 4, x + size * 1.2, y + size / 4), (30, 110, 40))
    else:
        draw.regular_polygon((x, y, size), 3, 0, (90, 40, 130))
    return picture.rotate(random.uniform(-20, 20), fillcolor="white").filter(ImageFilter.GaussianBlur(3))


def rippled(picture):
    y, x = np.indices(picture.size[::-1], np.float32)
    moved = x + 4 * np.sin(y / 6), y + 4 * np.sin(x / 6)
    return cv2.remap(np.asarray(picture), *moved, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def filled(folder, products, shards):
    shop = Client.open(folder, model=MODEL, shards=shards)
    shop.ingest(products)
    for kind in ("orange", "cucumber", "wedge"):
        shop.add(kind, plain_thing(kind, 0))
    shop.add("twin-of-3", products / "sku-3.jpg")
    shop.delete("sku-7")
    return shop


@pytest.fixture(scope="module")
def modelled(tmp_path_factory, products):
    with filled(tmp_path_factory.mktemp("one"), products, 1) as shop:
        yield shop


def test_an_easy_photo_does_not_reach_the_model(modelled, shots):
    result = modelled.search(shots[0].jpeg())
    assert result.best.product_id == "sku-0"
    assert "model" not in result.timings_ms


@pytest.mark.parametrize("kind", ["orange", "cucumber"])
def test_the_model_ranks_what_has_no_print(modelled, kind):
    """Ripples leave no outline that local features could match."""
    result = modelled.search(rippled(plain_thing(kind, 1)))
    assert "model" in result.timings_ms
    assert result.candidates[0].product_id == kind
    assert result.candidates[0].box is not None


def test_the_model_accepts_nothing_that_is_absent(modelled, shots):
    absent = [shots[7].jpeg(), *(photo_of(packshot(seed), seed).jpeg() for seed in range(30, 35))]
    blank = [Image.new("RGB", (640, 480), colour) for colour in ("white", "black", (240, 140, 20))]
    assert [modelled.search(photo).status for photo in absent + blank] == ["no_match"] * 9


def test_a_blank_catalog_image_has_no_colour_words_and_is_weighed_too(tmp_path):
    with Client.open(tmp_path, model=MODEL) as shop:
        shop.add("blank", Image.new("RGB", (200, 200), "white"))
        shop.add("orange", plain_thing("orange", 0))
        candidates = shop.search(plain_thing("orange", 1), top=21).candidates  # a long list takes the model
    assert [each.product_id for each in candidates] == ["orange", "blank"]


def test_twins_stay_ambiguous_after_the_model(modelled, shots):
    result = modelled.search(shots[3].jpeg())
    assert "model" in result.timings_ms
    assert result.status == "ambiguous"
    assert [each.confidence for each in result.candidates[:2]] == pytest.approx([0.5, 0.5], abs=0.05)


def test_a_long_list_has_every_product_once_and_in_order(modelled, shots):
    candidates = modelled.search(shots[0].jpeg(), top=50).candidates
    assert len({each.product_id for each in candidates}) == len(candidates) == modelled.stats().products
    assert candidates == sorted(candidates, key=lambda each: -each.score)


def test_the_rest_of_a_long_list_is_like_its_leaders(tmp_path):
    with Client.open(tmp_path, model=MODEL) as shop:
        for kind in ("orange", "cucumber", "wedge"):
            for seed in range(8):
                shop.add(f"{kind}-{seed}", plain_thing(kind, seed))
        short, long = (shop.search(plain_thing("wedge", 9), top=top).candidates for top in (1, 24))
    assert long[0].product_id == short[0].product_id
    assert {each.product_id for each in long[:8]} == {f"wedge-{seed}" for seed in range(8)}
    assert len({each.product_id for each in long}) == 24 and long == sorted(
        long, key=lambda each: -each.score
    )


def test_three_shards_answer_like_one(modelled, products, shots, tmp_path):
    photos = [*(shot.jpeg() for shot in shots), encode(plain_thing("orange", 2))]
    with filled(tmp_path, products, 3) as sharded:
        for number, photo in enumerate(photos):
            one, three = (shop.search(photo, top=8, all_objects=number == 0) for shop in (modelled, sharded))
            assert dataclasses.replace(one, timings_ms={}) == dataclasses.replace(three, timings_ms={})
