"""The papers' methods, presets and training, through a whole catalog."""

import subprocess
import sys
from contextlib import closing

import huggingface_hub
import numpy as np
import pytest
from click.testing import CliRunner

from packshot.client.synthetic import encode, packshot, photo_of
from packshot.client.train_command import train
from packshot.cluster.catalog import read_values
from packshot.cluster.coordinator import Coordinator
from packshot.cluster.ingestion import prepare
from packshot.cluster.records import Recorder
from packshot.proto.errors import CatalogError, InvalidArgumentError
from packshot.proto.requests import CatalogOptions, NewImage, Row, SearchOptions, Upload

SMALL = "facebook/dinov2-small"
PRODUCTS = 6
REGIONAL, SPARCL = SearchOptions(method="regional"), SearchOptions(method="sparcl")


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("products")
    for seed in range(PRODUCTS):
        (folder / f"sku-{seed}.jpg").write_bytes(encode(packshot(seed)))
    return [
        Row(path.name, path.stem, str(path), metadata={"n": path.stem}) for path in sorted(folder.iterdir())
    ]


@pytest.fixture(scope="module")
def photo():
    """Product 2 at x 330 to 550 and y 100 to 400."""
    pixels = np.full((480, 640, 3), 90, np.uint8)
    pixels[100:400, 330:550] = packshot(2).resize((220, 300))
    return pixels


def stocked(path, rows, **options):
    catalog = Coordinator.open(path, create=True, options=CatalogOptions(**options))
    assert not catalog.ingest(rows, lambda _: None).failures
    return closing(catalog)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("catalog")


@pytest.fixture(scope="module")
def catalog(folder, rows):
    with stocked(folder, rows, model=SMALL) as opened:
        yield opened


@pytest.mark.parametrize("options", [REGIONAL, SearchOptions(method="regional", kernel="bow"), SPARCL])
def test_each_method_names_and_locates_the_product(catalog, photo, options):
    result = catalog.search(photo, options)
    assert (result.status, result.best.product_id, result.best.metadata) == ("match", "sku-2", {"n": "sku-2"})
    assert result.best.box == pytest.approx(
        (330, 100, 550, 400), abs=100 if options.method == "regional" else 6
    )
    assert result.best.outline[0] == pytest.approx((330, 100), abs=6)
    scores = [candidate.score for candidate in result.candidates]
    assert scores == sorted(scores, reverse=True)
    assert len(scores) / PRODUCTS <= result.response_ratio <= 1


@pytest.mark.parametrize("options", [REGIONAL, SPARCL])
def test_a_blank_or_unrelated_photo_is_no_match(catalog, options):
    for blank in (np.full((300, 400, 3), 255, np.uint8), np.zeros((1, 1, 3), np.uint8)):
        result = catalog.search(blank, options)
        assert (result.status, result.candidates, result.response_ratio) == ("no_match", [], 0)
    assert catalog.search(encode(photo_of(packshot(40), 1).image), options).status == "no_match"


def test_verification_only_lowers_scores_and_less_with_a_large_theta(catalog, photo):
    plain, loose, strict = (
        catalog.search(photo, SearchOptions(method="regional", **settings)).candidates[0].score
        for settings in ({"verify": False}, {"theta": 400}, {})
    )
    assert plain > loose > strict


def test_no_regions_means_the_whole_photo(catalog, photo):
    assert catalog.search(photo, SearchOptions(method="regional", regions=0)).best.box == (0, 0, 640, 480)


def test_four_shards_filled_in_another_order_answer_like_one(catalog, rows, tmp_path):
    with stocked(tmp_path, rows[::-1], model=SMALL, shards=4) as four:
        for seed, options in [(0, REGIONAL), (3, REGIONAL), (0, SPARCL), (3, SPARCL)]:
            photo = encode(photo_of(packshot(seed), seed).image)
            ours, theirs = catalog.search(photo, options), four.search(photo, options)
            assert ours.candidates
            assert (ours.candidates, ours.response_ratio) == (theirs.candidates, theirs.response_ratio)


@pytest.mark.parametrize(("preset", "model"), [("paper-regional", SMALL), ("paper-sparcl", None)])
def test_a_preset_serves_every_method(rows, photo, tmp_path, preset, model):
    with stocked(tmp_path, rows, preset=preset, model=model) as catalog:
        assert catalog.vocabulary.words == 20_000
        for options in (SearchOptions(), SearchOptions(method="regional", regions=8), SPARCL):
            assert catalog.search(photo, options).best.product_id == "sku-2"


def test_a_recorder_rebuilt_from_the_values_makes_the_stored_records(catalog, rows):
    missing = Row("line 3", "gone", rows[0].image + ".missing")
    jobs = [Upload(rows[0], encode(packshot(0))), Upload(missing, b""), Upload(missing, encode(packshot(1)))]
    first, failure, sent = prepare(jobs, Recorder(read_values(catalog.shards[0])))
    assert (failure.origin, sent.product_id) == ("line 3", "gone")
    for product_id, [record] in (("sku-0", first.images), ("sku-1", sent.images)):
        [stored] = catalog.shards[0].fetch([(product_id, record.image_id)])
        np.testing.assert_array_equal(stored.record.embedding, record.embedding)
        np.testing.assert_array_equal(stored.record.signature, record.signature)
        np.testing.assert_array_equal(stored.record.features.colours, record.features.colours)


def test_ingesting_a_file_keeps_a_box_that_was_added_from_it(rows, tmp_path):
    with stocked(tmp_path, [], model="none") as catalog:
        catalog.add("sku-0", [NewImage(encode(packshot(0)), rows[0].image, (0, 0, 90, 120))], {}, False)
        catalog.ingest(rows[:1], lambda _: None)
        sources = [image.source for image in catalog.get("sku-0").images]
    assert sources == [f"{rows[0].image}#0,0,90,120", rows[0].image]


def test_a_search_without_the_model_imports_no_torch(catalog, folder, rows):
    script = """
import sys, pathlib
from packshot.cluster.coordinator import Coordinator, SearchOptions
catalog = Coordinator.open(pathlib.Path(sys.argv[1]), create=False)
result = catalog.search(open(sys.argv[2], "rb").read(), SearchOptions(method="regional", verify=False))
print(result.best.product_id, "torch" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-P", "-c", script, folder, rows[1].image], text=True)
    assert output.split() == ["sku-1", "False"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "none"}, "has the model 'facebook/dinov2-small', not 'none'"),
        ({"preset": "paper-sparcl"}, "has the preset 'default'"),
        ({"preset": "paper"}, "no preset 'paper'"),
        ({"shards": 2}, "1 shards, not 2"),
    ],
)
def test_options_that_contradict_the_catalog_are_refused(catalog, folder, options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        Coordinator.open(folder, create=True, options=CatalogOptions(**options))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "other"},
        {"method": "regional", "kernel": "other"},
        {"method": "regional", "regions": -1},
        {"method": "regional", "theta": float("nan")},
        {"method": "sparcl", "all_objects": True},
        {"method": "sparcl", "kernel": "bow"},
    ],
)
def test_unusable_search_options_are_refused(catalog, photo, options):
    with pytest.raises(InvalidArgumentError, match=list(options)[-1]):
        catalog.search(photo, SearchOptions(**options))


def test_a_failed_download_leaves_no_catalog(tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", unreachable)
    with pytest.raises(CatalogError, match=r"cannot download the model .*: no route"):
        Coordinator.open(tmp_path / "new", create=True)
    assert not list(tmp_path.iterdir())


def test_a_catalog_is_made_with_what_train_learned(rows, photo, tmp_path):
    file, arguments = (
        tmp_path / "words.npz",
        ["--preset", "paper-sparcl", "--words", "301", "--colour-words", "17"],
    )
    arguments += ["--out", str(file), *(row.image for row in rows)]
    assert "Learned 301 visual and 17 colour words" in CliRunner().invoke(train, arguments).stdout
    assert "exists already" in CliRunner().invoke(train, arguments).stderr
    with stocked(tmp_path / "catalog", rows, vocabulary=file) as catalog:
        recorder = catalog.recorder
        assert (recorder.preset.name, recorder.vocabulary.words, recorder.codebook.colours.words) == (
            "paper-sparcl",
            301,
            17,
        )
        assert catalog.search(photo, SPARCL).best.product_id == "sku-2"
    Coordinator.open(tmp_path / "catalog", create=False, options=CatalogOptions(vocabulary=file)).close()
    for path, options, message in [
        (tmp_path / "other", CatalogOptions(preset="default", vocabulary=file), "trained for the preset"),
        (tmp_path / "other", CatalogOptions(vocabulary=rows[0].image), "not a whole file"),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            Coordinator.open(path, create=True, options=options)
    stocked(tmp_path / "shipped", [], preset="paper-sparcl").thing.close()
    with pytest.raises(InvalidArgumentError, match="another vocabulary"):
        Coordinator.open(tmp_path / "shipped", create=False, options=CatalogOptions(vocabulary=file))
