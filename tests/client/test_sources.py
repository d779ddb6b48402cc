from pathlib import Path

import pytest

from packshot.client import ManifestError, RowFailure
from packshot.client.sources import read_source


def read(source, root):
    """The good rows as (id, image, box, metadata), and the causes of the bad ones by origin."""
    entries = read_source(source)
    good = [
        (row.product_id, Path(row.image).relative_to(root).as_posix(), row.box, row.metadata)
        for row in entries
        if not isinstance(row, RowFailure)
    ]
    return good, {Path(row.origin).name: row.cause for row in entries if isinstance(row, RowFailure)}


def test_folder(files):
    pictures = ["00123.jpg", "a.b.PNG", "bare", "odd.txt", "tea.v2/front.jpg", "tea.v2/more/back.jpg"]
    litter = [".DS_Store", "._00123.jpg", "Thumbs.db", "__MACOSX/x.jpg", ".git/x.jpg", "tea.v2/desktop.ini"]
    litter += ["products.failed.jsonl"]
    others = {"notes.pdf": b"%PDF-1.7", "empty.jpg": b"", "bare-product/.keep": b""}
    root = files(dict.fromkeys(pictures + litter) | others)
    (root / "tea.v2" / "loop").symlink_to(root)
    (root / "gone.jpg").symlink_to(root / "nowhere")
    good, bad = read(root, root)
    ids = ["00123", "a.b", "bare", "odd", "tea.v2", "tea.v2"]
    assert [row[:2] for row in good] == list(zip(ids, pictures, strict=True))
    assert bad.keys() == {"notes.pdf", "empty.jpg", "bare-product", "gone.jpg"}
    assert "not an image" in bad["notes.pdf"] and "No such file" in bad["gone.jpg"]


def test_one_picture(files):
    root = files({"tea.jpg": None})
    assert read(root / "tea.jpg", root) == ([("tea", "tea.jpg", None, {})], {})


CLEAN = "image,product_id,x1,y1,x2,y2,Name\nimg/a.jpg,00123,1.5,2,30,40,Thé\nimg/b.jpg,NA,,,,,\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("image,product_id,x1", 'IMAGE, "Product ID",X1'),
        CLEAN.replace("\n", "\n\n,,,,,,\n"),
        'Spring range, 12" shelves\n\n' + CLEAN,
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("img/a", "img/../img/a").replace("NA,,,,,", "NA"),
        CLEAN + CLEAN.splitlines()[0],
    ],
)
def test_manifest_as_people_save_it(files, text):
    root = files({"img/a.jpg": None, "img/b.jpg": None, "list.csv": text.encode()})
    rows = [("00123", "img/a.jpg", (1.5, 2, 30, 40), {"Name": "Thé"}), ("NA", "img/b.jpg", None, {})]
    assert read(root / "list.csv", root) == (rows, {})


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("missing.jpg,x", "No such file"),
        ("list.csv,x", "not an image"),
        (".,x", "folder"),
        ("../a\0.jpg,x", "cannot read"),
        ("ftp://shop.example/a.jpg,x", "ftp:// is not supported"),
        (",x", "image is empty"),
        ("a.jpg,", "product_id is empty"),
        ("a.jpg,4.00638E+12", "spreadsheet"),
        ("a.jpg,x,1,2,3", "y2 is empty"),
        ("a.jpg,x,1,2,wide,4", "x2 is not a number"),
        ("a.jpg,x,1,2,inf,4", "x2 is not a number"),
        ('a.jpg,x,1,2,"1,234",4', "ambiguous"),
        ("a.jpg,x,30,2,10,40", "x1 < x2"),
        ("a.jpg,x,,,,,salt, pepper", "more cells"),
        ('a.jpg,"x', "quotation"),
    ],
)
def test_a_bad_row_fails_alone_with_its_line(files, row, cause):
    text = f'image,product_id,x1,y1,x2,y2,name\na.jpg,before,,,,,"two\nlines"\n\n{row}\na.jpg,after\n'
    root = files({"a.jpg": None, "list.csv": text.encode()})
    good, bad = read(root / "list.csv", root)
    assert good == [("before", "a.jpg", None, {"name": "two\nlines"}), ("after", "a.jpg", None, {})]
    assert list(bad) == ["list.csv, line 5"] and cause in bad["list.csv, line 5"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"image,product_id\n", "no images"),
        (b"file,sku\na.jpg,1\n", "columns image and product_id.*file, sku.*--column"),
        (b"image,product_id,Image\n", "'image' appears twice"),
        (b"image,product_id,x1,y1\n", "x2, y2"),
        ("image,product_id\na.jpg,Thé\n".encode("cp1252"), "UTF-8"),
        ("image,product_id\na.jpg,1\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_unreadable_manifest_names_the_cause(files, content, cause):
    with pytest.raises(ManifestError, match=cause):
        read_source(files({"list.csv": content}) / "list.csv")
