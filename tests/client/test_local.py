"""What is particular to a catalog in a local folder."""

import subprocess
import sys

import pytest

from packshot.client import CatalogNotFoundError, Client, ManifestError, PackshotError
from packshot.client.synthetic import packshot


def test_only_a_write_creates_a_catalog(tmp_path, files):
    root = files({"texts/notes.txt": b"no picture", "fine/tea.jpg": None})
    folder = tmp_path / "new" / "catalog"
    with Client.open(folder, model="none") as shop:
        reads = [
            lambda: shop.search(packshot(0)),
            lambda: shop.get("a"),
            lambda: shop.delete("a"),
            shop.stats,
        ]
        for read in reads:
            with pytest.raises(CatalogNotFoundError):
                read()
        with pytest.raises(ManifestError, match=r"gone\.csv"):
            shop.ingest([root / "fine", root / "gone.csv"])
        assert len(shop.ingest(root / "texts").failures) == 1
        for refused in [("a", b"no picture"), ("", packshot(0)), ("a", packshot(0), {"set": {1}})]:
            with pytest.raises(PackshotError):
                shop.add(*refused)
        assert not folder.parent.exists()
        shop.add("a", packshot(0))
        assert shop.stats().products == 1


def test_a_catalog_opens_again_with_its_products_and_shards(tmp_path, products, shots):
    with Client.open(tmp_path, shards=2, model="none") as shop:
        shop.ingest(products)
        before = shop.search(shots[3].jpeg()).candidates
    with Client.open(str(tmp_path)) as shop:
        assert (shop.stats().products, shop.stats().shards) == (8, 2)
        assert shop.search(shots[3].jpeg()).candidates == before


@pytest.mark.parametrize("inside", [".", "catalog", "deep/catalog"])
def test_a_catalog_inside_the_source_is_not_ingested(files, inside):
    root = files({"tea.jpg": None})
    (root / inside).mkdir(parents=True, exist_ok=True)
    for folder in (root / inside, root / inside, root / "second"):
        with Client.open(folder, model="none") as shop:
            report = shop.ingest(root)
        assert (report.images, report.failures) == (1, [])


def test_importing_the_client_and_asking_for_help_load_no_heavy_library():
    script = """
import sys
from packshot.client.cli import main
for command in ([], *([name] for name in main.commands)):
    main([*command, "--help"], standalone_mode=False)
heavy = {"numpy", "cv2", "numba", "PIL", "lmdb"} & set(sys.modules)
assert not heavy, heavy
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


def test_the_list_of_commands_imports_none_of_them():
    script = """
import sys
from packshot.client.cli import main
main(["--help"], standalone_mode=False)
print([name for name in sys.modules if name.startswith("packshot.")])
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "Say which product" in output
    assert output.splitlines()[-1] == "['packshot.client', 'packshot.client.cli']"


def test_every_public_name_can_be_imported_and_no_other():
    names = {}
    exec("from packshot.client import *", names)
    assert names["Client"] is Client and callable(names["check"]) and names["Product"].__name__ == "Product"
    with pytest.raises(ImportError):
        exec("from packshot.client import Path", names)


def test_compiling_our_kernels_is_announced_once(tmp_path):
    script = """
import sys, numba
from packshot.client import Client
Client.open(sys.argv[1])
for module in ("theirs", "packshot.a", "packshot.b"):
    print(module, file=sys.stderr)
    kernel = lambda: 1
    kernel.__module__ = module
    numba.njit(kernel)()
"""
    run = subprocess.run([sys.executable, "-c", script, tmp_path], check=True, capture_output=True, text=True)
    assert [line.split()[0] for line in run.stderr.splitlines()] == [
        "theirs",
        "packshot.a",
        "Compiling",
        "packshot.b",
    ]
