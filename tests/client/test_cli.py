import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from packshot.client.cli import main
from packshot.client.evaluation import box_iou
from packshot.client.synthetic import encode, packshot


def run(*arguments, status=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def data(products, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    result = run("ingest", products, "--data", folder, "--model", "none")
    assert "Loaded 8 images of 8 products" in result.stdout and "8/8" in result.stderr
    return folder


@pytest.fixture(autouse=True)
def photos(files, shots, monkeypatch):
    """The working folder."""
    blank = encode(Image.new("RGB", (400, 300), "white"))
    root = files(
        {"0.jpg": shots[0].jpeg(), "1.jpg": shots[1].jpeg(6), "blank.jpg": blank, "bad.jpg": b"text"}
    )
    monkeypatch.chdir(root)
    return root


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def test_ingest_lists_bad_rows_and_loads_the_rest(products):
    Path("list.csv").write_text(f"image,product_id\nbad.jpg,a\n{products}/sku-0.jpg,b\x1b[2J\ngone.jpg,c\n")
    result = run("ingest", "list.csv", "--data", "new", "--model", "none", status=1)
    assert re.search(r"list.csv, line 2: not an image.*\nlist.csv, line 4: .*gone.jpg", result.stderr)
    assert re.fullmatch(r"Loaded 1 image of 1 product in .* s; 2 failed\n", result.stdout)
    assert run("search", "0.jpg", "--data", "new").stdout.startswith("0.jpg: match, b\\x1b[2J\n  1. b")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["search", "0.jpg", "1.jpg", "--draw", "out.jpg"], "no catalog"),
        (["ingest", "gone"], "gone: No such file"),
        (["ingest", "https://shop.example/feed.csv"], "download it first"),
        (["evaluate", "gone.csv"], "gone.csv: No such file"),
    ],
)
def test_an_error_is_one_line_and_creates_nothing(arguments, cause):
    before = names()
    [line] = run(*arguments, "--data", "new", status=1).output.splitlines()
    assert line.startswith("Error: ") and cause in line
    assert names() == before


def test_search_prints_json_and_goes_on_after_a_bad_photo(data, shots):
    result = run("search", "./0.jpg", "bad.jpg", "blank.jpg", "--data", data, "--json", "--top", 1, status=1)
    found, blank = map(json.loads, result.stdout.splitlines())
    assert result.stderr.startswith("Error: bad.jpg: not an image")
    assert list(found)[:6] == ["query", "status", "best", "candidates", "timings_ms", "objects"]
    assert (found["query"], found["status"], found["candidates"]) == ("./0.jpg", "match", [found["best"]])
    assert found["best"].keys() == {
        "product_id",
        "image_id",
        "score",
        "confidence",
        "box",
        "outline",
        "metadata",
    }
    assert found["best"]["product_id"] == "sku-0" and box_iou(found["best"]["box"], shots[0].box) > 0.85
    assert (blank["query"], blank["status"], blank["best"]) == ("blank.jpg", "no_match", None)


def test_draw_shows_the_outline_beside_the_packshot(data, shots):
    run("search", "1.jpg", "--data", data, "--draw", "out.png")
    pixels = np.asarray(Image.open("out.png"), int)[20:-20, 20:-20]
    ys, xs = np.nonzero((pixels == (50, 255, 130)).all(axis=2))
    assert box_iou(np.array([xs.min(), ys.min(), xs.max(), ys.max()]) * 960 / 800, shots[1].box) > 0.85
    beside = pixels[150:400, 850:1070]
    assert np.abs(np.median(beside, axis=(0, 1)) - np.median(packshot(1), axis=(0, 1))).max() < 25


def test_draw_outlines_every_object(data, shots):
    both = Image.new("RGB", (2 * shots[0].image.width, shots[0].image.height))
    for place in range(2):
        both.paste(shots[place].image, (place * shots[0].image.width, 0))
    both.save("both.jpg", quality=92)
    run("search", "both.jpg", "--data", data, "--all-objects", "--draw", "out.png")
    outlined = (np.asarray(Image.open("out.png"))[:, 20:820] == (50, 255, 130)).all(axis=2)
    assert outlined[:, :400].any() and outlined[:, 400:].any()


def test_draw_several_photos_into_a_picture_or_a_folder(data, files, shots):
    files({"more/0.jpg": shots[2].jpeg()})
    for _ in range(2):  # its own drawings may be replaced
        run("search", "0.jpg", "blank.jpg", "--data", data, "--draw", "sheet.jpg")
        run("search", "0.jpg", "bad.jpg", "more/0.jpg", "--data", data, "--draw", "cards", status=1)
    assert names("cards") == ["1-0.jpg", "3-0.jpg"]
    assert Image.open("sheet.jpg").width > 2 * Image.open("cards/1-0.jpg").width


def test_draw_overwrites_no_file_of_the_user(data):
    run("search", "0.jpg", "--data", data, "--draw", "drawn.jpg")
    before = {name: Path(name).read_bytes() for name in names()}
    for photo, out in [
        ("0.jpg", "0.jpg"),
        ("0.jpg", "1.jpg"),
        ("drawn.jpg", "./drawn.jpg"),
        ("0.jpg", "a.pdf"),
    ]:
        assert Path(out).name in run("search", photo, "--data", data, "--draw", out, status=1).stderr
    assert {name: Path(name).read_bytes() for name in names()} == before


def test_evaluate(data, shots):
    box = ",".join(f"{edge:.0f}" for edge in shots[0].box)
    rows = f"image,product_id,x1,y1,x2,y2\n0.jpg,sku-0,{box}\n1.jpg,sku-99\nblank.jpg,\n"
    Path("queries.csv").write_text(rows)
    result = run("evaluate", "queries.csv", "--data", data)
    assert re.search(r"top-1 +50.0% +of 2 photos(.|\n)*false accepts +0.0% +of 1 photo", result.stdout)
    assert "sku-99" in result.stderr

    Path("cut.jpg").write_bytes(shots[0].jpeg()[:9000])
    Path("queries.csv").write_text(rows.replace("product_id", "SKU") + "cut.jpg,\n")
    result = run("evaluate", "queries.csv", "--data", data, "--column", "product_id=SKU", "--json", status=1)
    figures = json.loads(result.stdout)
    assert re.search("line 5: .*truncated", result.stderr)
    assert [figures[name] for name in ("top1", "wrong_matches", "absent", "failed")] == [0.5, 0.5, 1, 1]
    assert figures["median_box_iou"] > 0.85 and 0 < figures["median_ms"] <= figures["p95_ms"]


def test_demo_is_right_and_leaves_only_what_was_asked_for():
    before = names()
    assert "4 of 4 answers are right" in run("demo").stdout
    assert names() == sorted([*before, "packshot-demo.jpg"])
    assert Image.open("packshot-demo.jpg").width == 1600
    run("demo", "--keep", "kept")
    assert ": match" in run("search", "kept/photos/photo-1.jpg", "--data", "kept/catalog").stdout
    assert "not empty" in run("demo", "--keep", "kept", status=1).stderr
    assert "not drawn by Packshot" in run("demo", "--out", "0.jpg", status=1).stderr


def test_failed_rows_go_to_a_file_unless_the_run_is_dry(products):
    Path("list.csv").write_text(f"Photo,SKU\nlate.jpg,a\n{products}/sku-0.jpg,b\n")
    options = ["--data", "new", "--model", "none", "--column", "image=Photo", "--column", "product_id=SKU"]
    before = names()
    result = run("ingest", "list.csv", *options, "--dry-run", status=1)
    assert result.stdout == "Would load 1 image of 1 product; 1 failed\n" and names() == before
    assert "list.failed.jsonl" in run("ingest", "list.csv", *options, status=1).stderr
    assert "without sync" in run("ingest", "list.failed.jsonl", *options, "--sync", status=1).stderr
    Path("late.jpg").write_bytes(encode(packshot(1)))
    assert json.loads(run("ingest", "list.failed.jsonl", *options, "--json").stdout)["images"] == 1
    assert not Path("list.failed.jsonl").exists()

    result = run("delete", "a", "absent", "--data", "new", status=1)
    assert (result.stdout, result.stderr) == ("Deleted a\n", "Error: there is no product 'absent'\n")
    assert run("list", "--data", "new").stdout == "b\t1 image\t{}\n"
    for wrong in (["update", "b"], ["update", "b", "--metadata", "[]"], ["list", "--filter", "a=b"]):
        run(*wrong, "--data", "new", status=2)
