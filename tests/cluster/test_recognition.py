"""Hard cases for the default search, on drawn products and without a model."""

import functools
import random

import numpy as np
import pytest
from PIL import Image, ImageDraw

from packshot.client import Client, InvalidArgumentError
from packshot.client.artwork import font
from packshot.client.evaluation import box_iou
from packshot.client.synthetic import encode, packshot, photo_of


def new_shop(folder):
    return Client.open(folder, model="none")


@pytest.fixture(scope="module")
def packs(tmp_path_factory):
    with new_shop(tmp_path_factory.mktemp("packs")) as shop:
        for seed in range(20):
            shop.add(f"pack-{seed}", packshot(seed))
        yield shop


@pytest.fixture
def empty(tmp_path):
    with new_shop(tmp_path) as shop:
        yield shop


def found(result):
    return result.best.product_id if result.best else result.status


def label(border=(30, 60, 150), year="2019"):
    picture = Image.new("RGB", (420, 560), border)
    draw = ImageDraw.Draw(picture)
    draw.rectangle((26, 26, 393, 533), (246, 240, 224))
    picture.paste(packshot(77).convert("RGB").resize((250, 250)), (85, 140))
    draw.text((210, 85), "Chateau Lune", (40, 30, 30), font(48), "mm")
    draw.text((210, 430), "Grand vin rouge", (110, 20, 30), font(34), "mm")
    draw.text((210, 490), year, (30, 30, 30), font(36), "mm")
    return picture


@functools.cache
def frame():
    return packshot(500).convert("RGB").resize((300, 400))


def framed(seed):
    """The same busy frame around a small picture of its own."""
    picture = frame().copy()
    rng = random.Random(seed)
    inner = Image.new("RGB", (150, 170), tuple(rng.randrange(120, 256) for _ in range(3)))
    draw = ImageDraw.Draw(inner)
    for _ in range(14):
        place, colour = (rng.randrange(150), rng.randrange(170)), tuple(rng.randrange(200) for _ in range(3))
        draw.regular_polygon((*place, rng.randrange(8, 30)), rng.randrange(3, 7), rng.randrange(360), colour)
    picture.paste(inner, (75, 115))
    return picture


def logo(name, sides, colour):
    """One colour on a clear background."""
    picture = Image.new("RGBA", (400, 400))
    draw = ImageDraw.Draw(picture)
    draw.regular_polygon((200, 150, 140), sides, fill=colour)
    draw.text((200, 160), name[0], (0, 0, 0, 0), font(150), "mm")
    draw.text((200, 345), name, colour, font(96), "mm", stroke_width=2)
    return picture.crop(picture.getbbox())


def under_warm_light(shot):
    return encode(Image.fromarray((np.asarray(shot.image) * (1.0, 0.84, 0.62)).astype(np.uint8)))


@pytest.mark.parametrize("degrees", [45, 90, 180])
def test_a_turned_product_is_found_with_its_corners(packs, degrees):
    for seed in range(3):
        shot = photo_of(packshot(seed), seed, rotation=degrees)
        result = packs.search(shot.jpeg())
        assert found(result) == f"pack-{seed}"
        np.testing.assert_allclose(result.best.outline, shot.corners, atol=12)


def test_a_product_that_covers_a_twentieth_of_a_cluttered_photo(packs):
    for seed in range(6):
        shot = photo_of(packshot(seed), seed, share=0.05, clutter=7)
        result = packs.search(shot.jpeg())
        assert found(result) == f"pack-{seed}"
        assert box_iou(result.best.box, shot.box) > 0.85


def test_absent_products_are_no_match(packs):
    assert {found(packs.search(photo_of(packshot(seed), seed).jpeg())) for seed in range(40, 50)} == {
        "no_match"
    }


def test_the_same_artwork_in_other_colours_is_seldom_a_match(packs):
    """A lamp's cast can explain some of them, and must not cost the right product its match."""
    accepted = 0
    for seed in range(20):
        red, green, blue = packshot(seed).convert("RGB").split()
        other = photo_of(Image.merge("RGB", (green, blue, red)), seed)
        accepted += packs.search(other.jpeg()).status != "no_match"
        assert found(packs.search(under_warm_light(photo_of(packshot(seed), seed)))) == f"pack-{seed}"
    assert accepted <= 4


def test_two_border_colours_under_warm_light(empty):
    borders = {"red": (190, 40, 40), "green": (40, 140, 60), "blue": (30, 60, 150)}
    for name, border in borders.items():
        empty.add(name, label(border))
    for seed, (name, border) in enumerate(list(borders.items()) * 2):
        assert found(empty.search(under_warm_light(photo_of(label(border), seed)))) == name


def test_two_labels_that_differ_in_a_year(empty):
    years = ["2018", "2021"]
    for year in years:
        empty.add(year, label(year=year))
    for seed, year in enumerate(years * 3):
        assert found(empty.search(photo_of(label(year=year), seed, share=0.3).jpeg())) == year


def test_the_same_packshot_under_two_ids_is_ambiguous(empty):
    for seed in range(4):
        pack = packshot(seed).convert("RGB")
        empty.add(f"{seed}-a", pack)
        smaller = pack.resize((pack.width * 4 // 5, pack.height * 4 // 5))
        empty.add(f"{seed}-b", encode(smaller, quality=70) if seed % 2 else pack)
    for seed in range(4):
        result = empty.search(photo_of(packshot(seed), seed).jpeg())
        assert (result.status, result.best) == ("ambiguous", None)
        assert {each.product_id for each in result.candidates[:2]} == {f"{seed}-a", f"{seed}-b"}


def test_all_objects_reports_an_instance_of_three_twins(empty):
    for name in "abc":
        empty.add(name, packshot(5))
    result = empty.search(photo_of(packshot(5), 5).jpeg(), all_objects=True)
    assert result.status == "ambiguous"
    assert [each.confidence for each in result.objects] == pytest.approx([1 / 3], abs=0.02)


def test_one_among_a_thousand_that_share_a_frame(empty, tmp_path_factory):
    folder = tmp_path_factory.mktemp("framed")
    for seed in range(1000):
        framed(seed).save(folder / f"{seed}.jpg", quality=90)
    assert empty.ingest(folder).images == 1000
    for seed in (3, 499, 731, 998):
        assert found(empty.search(photo_of(framed(seed), seed).jpeg())) == str(seed)
    for seed in (1001, 1002, 1003):
        assert found(empty.search(photo_of(framed(seed), seed).jpeg())) == "no_match"


def test_a_shared_frame_alone_is_no_match(empty):
    empty.add("only", framed(0))
    assert found(empty.search(photo_of(framed(0)).jpeg())) == "only"
    for seed in range(1, 5):
        assert found(empty.search(photo_of(framed(seed), seed).jpeg())) == "no_match"


def test_a_plain_logo_of_64_pixels(empty):
    brands = {"Norda": (6, (200, 30, 40)), "Kivo": (3, (20, 20, 20)), "Ombra": (5, (20, 80, 180))}
    for name, design in brands.items():
        empty.add(name, logo(name, *design))
    for seed, (name, design) in enumerate(brands.items()):
        bag = Image.new("RGB", (300, 360), (235, 230, 220))
        small = logo(name, *design)
        small.thumbnail((64, 64), Image.Resampling.LANCZOS)
        bag.paste(small, (110, 120), small)
        photo = photo_of(packshot(60), seed, share=0.02).image
        photo.paste(bag.rotate(12, Image.Resampling.BICUBIC), (500, 200))
        assert found(empty.search(encode(photo, quality=85))) == name


@pytest.fixture(scope="module")
def page():
    """Nine cards, one of them twice, and where each lies."""
    picture, cards = Image.new("RGB", (1500, 1800), (205, 200, 190)), []
    for place, seed in enumerate([0, 1, 2, 3, 4, 5, 6, 7, 2]):
        card = packshot(seed).convert("RGB")
        card.thumbnail((400, 480))
        x, y = 50 + place % 3 * 490, 60 + place // 3 * 580
        picture.paste(card, (x, y))
        cards.append((f"pack-{seed}", (x, y, x + card.width, y + card.height)))
    return encode(picture), cards


def test_all_objects_finds_nine_cards_with_one_twice(packs, page):
    photo, cards = page
    result = packs.search(photo, all_objects=True)
    assert result.status == "match"
    assert sorted(each.product_id for each in result.objects) == sorted(name for name, _ in cards)
    for name, box in cards:
        assert max(box_iou(each.box, box) for each in result.objects if each.product_id == name) > 0.9
    assert packs.search(photo).objects == []


def test_all_objects_finds_small_ones_in_a_large_photo(packs):
    picture = photo_of(packshot(61)).image.resize((4000, 3000))
    for place, seed in enumerate([8, 9, 9]):
        card = packshot(seed).convert("RGB")
        card.thumbnail((200, 200))
        picture.paste(card, (300 + 1500 * place, 200 + 1100 * place))
    objects = packs.search(encode(picture), all_objects=True).objects
    assert sorted(each.product_id for each in objects) == ["pack-8", "pack-9", "pack-9"]


def test_a_region_is_searched_alone_and_boxes_stay_in_the_photos_pixels(packs, page):
    photo, cards = page
    for name, (x1, y1, x2, y2) in cards[3:6]:
        result = packs.search(photo, region=(x1 - 30, y1 - 30, x2 + 30, y2 + 30))
        assert found(result) == name
        assert box_iou(result.best.box, (x1, y1, x2, y2)) > 0.95
    with pytest.raises(InvalidArgumentError, match="no part"):
        packs.search(photo, region=(5000, 0, 6000, 100))


def test_of_two_products_the_prominent_one_is_the_answer(packs):
    for seed in range(3):
        photo = photo_of(packshot(seed), seed, share=0.3, clutter=0).image
        other = packshot(seed + 10).convert("RGB")
        other.thumbnail((200, 200))
        photo.paste(other, (5, 5))
        assert found(packs.search(encode(photo))) == f"pack-{seed}"
