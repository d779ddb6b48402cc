import csv
import datetime
import json
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from packshot.client import InvalidArgumentError, ManifestError, RowFailure
from packshot.client.failed_rows import write_failed_rows
from packshot.client.sources import read_export, read_source
from packshot.proto.requests import Row

URL = "https://cdn.example/a//b/../c.jpg?v=1"  # never fetched


@pytest.fixture
def read(files):
    """The good rows without their origins, and the failures."""

    def reading(content, columns=None):
        path = files({"a.jpg": None}) / "list"
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_text(content, encoding="utf-8")
        return split(read_source(path, None, columns))

    return reading


def split(entries):
    rows = [replace(entry, origin="") for entry in entries if isinstance(entry, Row)]
    return rows, [entry for entry in entries if isinstance(entry, RowFailure)]


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_typed_formats_keep_types_and_ids_become_text(read, tmp_path, kind):
    extra = {"price": 2.5, "stock": 0, "new": False, "tags": ["tea"], "size": {"g": 40}, "code": "007"}
    rows = [
        {"Product ID": 2**60 + 1, "image": "a.jpg", "x1": 0, "y1": 2, "x2": 30, "y2": 40, **extra},
        {"Product ID": None, "image": "a.jpg"},
        {"Product ID": 0, "image": URL, "price": float("nan")},
    ]
    good, [bad] = read(lines(*rows) if kind == "jsonl" else pa.Table.from_pylist(rows))
    first = Row("", str(2**60 + 1), str(tmp_path / "a.jpg"), (0, 2, 30, 40), extra)
    assert good == [first, Row("", "0", URL)] and json.dumps(good[0].metadata) == json.dumps(extra)
    assert bad.origin.endswith(" 2") and bad.cause == "product_id is empty"


def test_parquet_types_that_json_lacks(read):
    columns = {"price": [Decimal("2.50")] * 3, "since": [datetime.date(2024, 2, 1)] * 3}
    good, bad = read(pa.table({"product_id": [123.0, 1.5, 1e17], "image": [URL.encode()] * 3, **columns}))
    assert good == [Row("", "123", URL, None, {"price": 2.5, "since": "2024-02-01"})]
    assert ["whole number" in each.cause for each in bad] == [True, True]


def test_json_lines_fail_one_by_one(read):
    broken = '{"image": "a.jpg", "pro\n\n[1]\n{"image": "a.jpg", "product_id": "a", "product_id": "b"}\n'
    good, bad = read("\ufeff" + broken + lines({"product_id": "00123", "image": [URL, "s3://b/k", 7]}))
    assert good == [Row("", "00123", URL), Row("", "00123", "s3://b/k")]
    expected = {"line 1": "JSON", "line 3": "not an object", "line 4": "twice", "line 5, image 3": "as text"}
    for failure, (origin, cause) in zip(bad, expected.items(), strict=True):
        assert failure.origin.endswith(origin) and cause in failure.cause


def test_columns(read):
    text = f"Spring\nSKU;Photo URL;product_id;Titel\n007;{URL};1;Tee\n"
    columns = {"product_id": "sku", "Image": "Photo URL", "name": "Titel"}
    assert read(text, columns) == ([Row("", "007", URL, None, {"product_id": "1", "name": "Tee"})], [])


@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        ("sku,image\n1,a.jpg", None, "it has sku, image.*--column product_id=HEADER$"),
        ("sku,image\n1,a.jpg", {"product_id": "EAN"}, "no column 'EAN'.*it has sku, image"),
        ("sku,Sku,image\n1,2,a.jpg", {"product_id": "SKU"}, "could be the column 'sku' or 'Sku'"),
        ("product_id,image,name,n\n1,a.jpg", {"name": "n"}, "which it also has"),
        ("product_id,image,name,name\n1,a.jpg", None, "'name' appears twice"),
        ("Handle,Image Src,Variant SKU\ntea,a.jpg,1", {"product_id": "Variant SKU"}, "Shopify"),
        ("Photo,SKU,Name,Brand,Category\na.jpg,1,Ball,Acme,Toys", None, "it has Photo, SKU"),  # not Google's
        ('[{"image": "a.jpg", "product_id": "1"}]', None, "one object on each line"),
        ('{"image": ', None, "line 1: not a row of JSON Lines"),
        ("PAR1 cut short", None, "not a readable Parquet file"),
    ],
)
def test_an_ambiguous_file_names_the_cause(read, text, columns, cause):
    with pytest.raises(ManifestError, match=cause):
        read(text, columns)


def test_a_header_may_be_wrapped_within_its_cell(read):
    text = f'image,"Unit\nprice","Product\nID"\n{URL},2.50,007\n'
    assert read(text) == ([Row("", "007", URL, None, {"Unit\nprice": "2.50"})], [])


@pytest.mark.parametrize(
    ("end", "line"),
    [
        ("a.jpg,12", 3),
        ('a.jpg,2,"<p>Salt\n<p>and pep', 3),
        ("a.jpg,2\n", None),
        ("a.jpg,2,salt", None),
        ("a.jpg,2\na.jpg,3", None),  # its writer leaves out empty cells
    ],
)
def test_a_file_that_ends_within_a_row_is_known_as_incomplete(files, end, line):
    path = files({"list.csv": f"image,product_id,name\na.jpg,1,tea\n{end}".encode()}) / "list.csv"
    expected = [f"{path}, line {line}: the file ends in the middle of this row"] if line else []
    assert read_export([path]).incomplete == expected


def test_a_broken_line_keeps_its_product_id(read):
    _, bad = read('product_id,image,name\n1,a.jpg,"salt\n2,a.jpg,salt, pepper\n"3,a.jpg\n')
    assert [failure.product_id for failure in bad] == ["1", "2", ""]


@pytest.mark.parametrize(
    "text",
    [
        "image,product_id\na,b.jpg,1",
        "image,product_id\na.jpg,4.00638E+12",
        "Title,URL handle,Product image URL\nSalt, pepper,salt,a.jpg",
        "gs://b/1.jpg,,set,1,toys\ngs://b/a,b.jpg,,set,2,toys",
        "Spring range\ngs://b/1.jpg,,set,1,toys\ngs://b/cut-sho",
    ],
)
def test_a_failure_never_carries_a_wrong_id(read, text):
    assert [failure.product_id for failure in read(text)[1]] == [""]


CLASSIC = (
    "Handle,Title,Body (HTML),Vendor,Tags,Variant SKU,Variant Price,Variant Barcode,Image Src,Variant Image"
)
CURRENT = "URL handle,Title,Description,Vendor,Tags,SKU,Price,Barcode,Product image URL,Variant image URL"


@pytest.mark.parametrize("header", [CLASSIC, CURRENT])
def test_shopify(read, header):
    good, [bad] = read(
        f"{header},Cost per item,Status\n"
        f'tea,Plum tea,"<p>{"x" * 200_000}\n</p>",Acme,"hot, fruit",T1,4.50,'
        f"'0012,{URL}1,{URL}1,0.77,active\n"
        f"tea,,,,,T2,2.50,,,{URL}2,0.77,\n"
        "tea,,,,,T3,9.00,,,,0.77,\n"
        "card,Gift card,,Acme,,,10.00,,,,,active\n"
        f"tea,,,,,,,,{URL}3,,,\n"
    )
    metadata = {"title": "Plum tea", "vendor": "Acme", "status": "active", "price": 2.5}
    metadata |= {"tags": ["hot", "fruit"], "sku": ["T1", "T2", "T3"], "barcode": ["0012"]}
    assert good == [Row("", "tea", f"{URL}{number}", None, metadata) for number in (1, 2, 3)]
    assert (bad.product_id, bad.cause) == ("card", "the product has no image")


@pytest.mark.parametrize("price", ["1299.5", "1299,50", "1,299.50", "1.299,50", "1\u00a0299,50", "€1'299.50"])
def test_shopify_prices_after_a_spreadsheet(read, price):
    assert read(f"Handle;Image Src;Variant Price\noven;{URL};{price}")[0][0].metadata == {"price": 1299.5}


GOOGLE = """\
gs://b/1.jpg,i1,summer,007,general-v1,Tea,"colour=red, colour=blue,image=a=b","10,20,110,20,110,220,10,220"
gs://b/1.jpg,i2,sale,007,general-v1,,,"10,20,110,20,110,220,10,220"
gs://b/2.jpg,,summer,007,general-v1,,,0.1,0.2,0.5,1
gs://b/3.jpg,,summer,oats,packagedgoods-v1
"""


@pytest.mark.parametrize(
    "header",
    [
        "",
        "image-uri,image-id,product-set-id,product-id,product-category,product-display-name,labels,bounding-poly",
    ],
)
def test_google(read, header):
    tea = {"colour": ["red", "blue"], "image": "a=b", "product_set_id": ["summer", "sale"]}
    tea |= {"product_category": "general-v1", "product_display_name": "Tea"}
    oats = {"product_category": "packagedgoods-v1", "product_set_id": "summer"}
    rows = [
        Row("", "007", "gs://b/1.jpg", (10, 20, 110, 220), tea),
        Row("", "007", "gs://b/2.jpg", (0.1, 0.2, 0.5, 1), tea, relative_box=True),
        Row("", "oats", "gs://b/3.jpg", None, oats),
    ]
    assert read(f"{header}\n{GOOGLE}") == (rows, [])


@pytest.mark.parametrize(
    ("end", "cause"),
    [
        ("red", "key=value"),
        ("a=1,b=2", "not a number"),
        (",1,2,3", "pairs"),
        (",0.1,0.2,300,400", "mixes fractions and pixels"),
        (",5,5,5,90", "is empty"),
    ],
)
def test_a_bad_google_row_fails_alone(read, end, cause):
    good, [bad] = read(f"gs://b/0.jpg,,summer,bad,toys,,{end}\n{GOOGLE}")
    assert len(good) == 3 and bad.product_id == "bad" and cause in bad.cause


def fail_all(source, path, columns=None):
    entries = read_source(source, None, columns)
    failures = [
        RowFailure(entry.origin, entry.product_id, "", "HTTP 503") if isinstance(entry, Row) else entry
        for entry in entries
    ]
    write_failed_rows(path, failures, entries)
    return entries


def test_failed_rows_load_again_from_anywhere(files):
    metadata = {"name": "=1+1,=2+2;@x,-3", "x1": "é\u2028\n", "metadata": {"n": [-1, 2.0, None]}, "empty": ""}
    row = {"SKU": "007", "image": "late.jpg", "x1": 0, "y1": 0, "x2": 0.5, "y2": 1, "relative_box": True}
    text = lines(row | {"metadata": metadata}, {"SKU": "=8", "image": f"{URL}&token=t", "new": False})
    root = files({"in/list.jsonl": text.encode(), "out/.keep": b""})
    failed = root / "out" / "failed.jsonl"
    fail_all(root / "in" / "list.jsonl", failed, {"product_id": "SKU"})
    fail_all(failed, failed, {"product_id": "SKU"})  # a second attempt fails too
    written = failed.read_text(encoding="utf-8").split("\n")[:-1]
    assert "No such file" in json.loads(written[0])["packshot_failure"]["cause"]
    cells = [cell for delimiter in ",;" for line in csv.reader(written, delimiter=delimiter) for cell in line]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
    assert failed.stat().st_mode & 0o077 == 0
    files({"in/late.jpg": None})
    assert split(read_source(failed))[0] == [
        Row("", "007", str(root / "in" / "late.jpg"), (0, 0, 0.5, 1), metadata, relative_box=True),
        Row("", "=8", f"{URL}&token=t", None, {"new": False}),
    ]


def test_a_malformed_row_fails_until_it_is_edited(files):
    text = "image,product_id,x1,y1,x2,y2,name\na.jpg,1,,,,,salt, pepper\na.jpg,2,1,2,wide,4\n"
    root = files({"a.jpg": None, "list.csv": text.encode()})
    fail_all(root / "list.csv", failed := root / "failed.jsonl")
    for _ in range(2):
        shifted, box = fail_all(failed, failed)
        assert shifted.cause.count("needs_editing") == 1 and "x2 is not a number" in box.cause
    assert "a.jpg,1,,,,,salt, pepper" in failed.read_text()
    failed.write_text(failed.read_text().replace('"needs_editing": true, ', "").replace('"wide"', "3"))
    assert [(row.box, row.metadata) for row in read_source(failed)] == [
        (None, {"name": "salt"}),
        ((1, 2, 3, 4), {}),
    ]


def test_failed_files_of_a_folder_load_again(files):
    root = files({"shop/ tea\\1.jpg": b""})
    fail_all(root / "shop", root / "failed.jsonl")
    files({"shop/ tea\\1.jpg": None})
    assert split(read_source(root / "failed.jsonl")) == split(read_source(root / "shop"))


def test_failed_rows_replace_only_their_own_file(files):
    failures = [RowFailure("list.csv, line 2", "1", "/a.jpg", "HTTP 404")]
    own = lines({"image": "a.jpg", "product_id": "1"}).encode()
    root = files({"own.jsonl": own})
    for some in (failures, []):
        for path in (root / "own.jsonl", root, root / "nowhere" / "failed.jsonl"):
            with pytest.raises(InvalidArgumentError):
                write_failed_rows(path, some, [])
    write_failed_rows(root / "failed.jsonl", failures, [])
    assert json.loads((root / "failed.jsonl").read_text())["product_id"] == "1"
    write_failed_rows(root / "failed.jsonl", [], [])
    assert {path.name: path.read_bytes() for path in root.iterdir()} == {"own.jsonl": own}


def test_failed_rows_stay_ours_after_an_editor_has_saved_them(files):
    edited = '\ufeff{"image":"a.jpg","packshot_failure":{},"product_id":"1"}\r\n'
    contents = {
        "retry.jsonl": edited,
        "list.failed.jsonl": edited + lines({"image": "a.jpg", "product_id": "2"}),
    }
    root = files({name: text.encode() for name, text in contents.items()})
    for name in contents:
        assert "only the rows that failed" in read_export([root / name]).incomplete[0]
        write_failed_rows(root / name, [], [])
    assert not list(root.iterdir())
