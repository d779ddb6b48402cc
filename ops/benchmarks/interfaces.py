"""Every feature through every interface, in a catalog and in one ten times its size. Medians, in ms.

    python ops/benchmarks/interfaces.py [--images 3000]

Packshots and photos are drawn, from seeds that nothing else uses. The catalogs have no model: each pass of it
adds the same time everywhere (model_speed.py).
"""

import csv
import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import httpx2
import pillow_heif
from PIL import Image
from servers import run, server

from packshot.client import Client
from packshot.client.synthetic import encode, packshot, photo_of

Calls = dict[str, Callable[[], object]]

FIRST_SEED = 7_000_000
REPEATS = 9
PATIENCE = 3.0  # seconds, after which a call is not repeated any more
BRAND = {"brand": "b0"}  # one product in a hundred
SEARCHES: dict[str, tuple[str, dict[str, Any]]] = {
    "Search": ("small.jpg", {}),
    "Search, 12 MP JPEG": ("large.jpg", {}),
    "Search, 12 MP HEIC": ("large.heic", {}),
    "Search, 12 MP HEIC without a small copy": ("bare.heic", {}),
    "Search, absent product": ("absent.jpg", {}),
    "Search with a filter": ("small.jpg", {"filter": BRAND}),
    "All objects": ("small.jpg", {"all_objects": True}),
    "All objects, 12 MP JPEG": ("large.jpg", {"all_objects": True}),
    "`sparcl`": ("small.jpg", {"method": "sparcl"}),
    "`regional`": ("small.jpg", {"method": "regional"}),
}
_numbers = itertools.count()


def draw_photos(folder: Path) -> None:
    for name, seed in ("small.jpg", FIRST_SEED), ("absent.jpg", FIRST_SEED - 1):
        (folder / name).write_bytes(photo_of(packshot(seed), seed).jpeg())
    (folder / "added.jpg").write_bytes(encode(packshot(FIRST_SEED - 2)))
    large = Image.open(folder / "small.jpg").resize((4000, 3000), Image.Resampling.BICUBIC)
    large = Image.blend(large, Image.effect_noise(large.size, 64).convert("RGB"), 0.05)  # a sensor's noise
    large.save(folder / "large.jpg", quality=92)
    for name, thumbnails in ("large.heic", [320]), ("bare.heic", []):
        heic = pillow_heif.from_pillow(large)
        heic.info["thumbnails"] = thumbnails
        heic.save(folder / name, quality=50, tile_size=512)  # tiled like a phone's


def draw_catalog(folder: Path, images: int, drawn: int) -> Path:
    """Past the first `drawn` the packshots repeat, but for the one in the photos."""
    manifest = folder / f"{images}.csv"
    with manifest.open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["image", "product_id", "brand"])
        for number in range(images):
            path = folder / f"{number if number < drawn else number % drawn or 1}.jpg"
            if not path.exists():
                path.write_bytes(encode(packshot(FIRST_SEED + number)))
            rows.writerow([path.name, f"sku-{number}", f"b{number % 100}"])
    return manifest


def client_calls(shop: Client, folder: Path) -> Calls:
    def search(name: str, options: dict[str, Any]) -> Callable[[], object]:
        return lambda: shop.search(folder / name, **options)

    added, deleted = new_ids()
    return {title: search(*arguments) for title, arguments in SEARCHES.items()} | {
        "Add": lambda: shop.add(next(added), folder / "added.jpg"),
        "Delete": lambda: shop.delete(next(deleted)),
        "Update": lambda: shop.update("sku-1", {"price": next(_numbers)}),
        "List 100": lambda: shop.list(limit=100),
        "List with a filter": lambda: shop.list(BRAND, limit=100),
        "Backup": lambda: shop.backup(folder / "backup"),
    }


def new_ids() -> tuple[Iterator[str], Iterator[str]]:
    """The same ids twice: to add, and then to delete."""
    first, second = itertools.tee(f"added-{number}" for number in _numbers)
    return first, second


def http_calls(http: httpx2.Client, folder: Path) -> Calls:
    def upload(route: str, name: str, options: dict[str, Any]) -> object:
        form = {key: value if isinstance(value, str) else json.dumps(value) for key, value in options.items()}
        return http.post(route, files={"image": (folder / name).read_bytes()}, data=form).raise_for_status()

    def search(name: str, options: dict[str, Any]) -> Callable[[], object]:
        return lambda: upload("search", name, options)

    added, deleted = new_ids()
    return {title: search(*arguments) for title, arguments in SEARCHES.items()} | {
        "Add": lambda: upload("products", "added.jpg", {"product_id": next(added)}),
        "Delete": lambda: http.delete(f"products/{next(deleted)}").raise_for_status(),
        "Update": lambda: http.patch(
            "products/sku-1", json={"metadata": {"price": next(_numbers)}}
        ).raise_for_status(),
        "List 100": lambda: http.get("products").raise_for_status(),
        "List with a filter": lambda: http.get(
            "products", params={"filter": json.dumps(BRAND)}
        ).raise_for_status(),
    }


def command_calls(catalog: Path, folder: Path) -> Calls:
    def command(*arguments: object) -> Callable[[], object]:
        return lambda: run(*arguments, "--data", catalog)

    def flags(options: dict[str, Any]) -> Iterator[str]:
        for key, value in options.items():
            yield f"--{key.replace('_', '-')}"
            if value is not True:
                yield value if isinstance(value, str) else json.dumps(value)

    def linked(product_id: str) -> Path:
        (path := folder / f"{product_id}.jpg").hardlink_to(folder / "added.jpg")
        return path

    added, deleted = new_ids()
    return {
        t: command("search", folder / name, *flags(options)) for t, (name, options) in SEARCHES.items()
    } | {
        "Add": lambda: command("ingest", linked(next(added)))(),
        "Delete": lambda: command("delete", next(deleted))(),
        "Update": command("update", "sku-1", "--set", "size=large"),
        "List 100": command("list", "--limit", 100),
        "List with a filter": command("list", "--limit", 100, "--filter", json.dumps(BRAND)),
        "Backup": command("backup", folder / "backup"),
        "Restore": lambda: run("restore", folder / "backup", "--data", folder / f"restored-{next(_numbers)}"),
    }


def restore(folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as new, Client.open(Path(new, "catalog")) as shop:
        shop.restore(folder / "backup")


def median_ms(call: Callable[[], object], repeats: int) -> float:
    times: list[float] = []
    while len(times) < repeats and sum(times) < PATIENCE:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def measure(catalog: Path, folder: Path) -> dict[str, dict[str, float]]:
    """By interface, then by feature."""
    with (
        Client.open(catalog) as embedded,
        server(catalog) as (address, url),
        Client.connect(address) as remote,
        httpx2.Client(base_url=f"{url}/v1/", timeout=None, trust_env=False) as http,
    ):
        if embedded.search(folder / "large.heic").status != "match":
            raise SystemExit("the photo was not recognised, so its time would mean nothing")
        interfaces = {
            "Python": (client_calls(embedded, folder) | {"Restore": lambda: restore(folder)}, REPEATS),
            "gRPC": (client_calls(remote, folder), REPEATS),
            "HTTP": (http_calls(http, folder), REPEATS),
            "Command": (command_calls(catalog, folder), 1),
        }
        return {
            name: {title: median_ms(call, repeats) for title, call in calls.items()}
            for name, (calls, repeats) in interfaces.items()
        }


@click.command(help=__doc__)
@click.option("--images", default=3000, show_default=True, help="In the smaller catalog.")
def main(images: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, catalog, sizes = Path(scratch), Path(scratch, "catalog"), []
        draw_photos(folder)
        for size in (images, 10 * images):
            with Client.open(catalog, model="none") as shop:
                shop.ingest(draw_catalog(folder, size, images))
            sizes.append(measure(catalog, folder))
    print("| |", " | ".join(sizes[0]), "|")
    for title in sizes[0]["Python"]:
        cells = ([f"{size[name][title]:.1f}" for size in sizes if title in size[name]] for name in sizes[0])
        print("|", title, "|", " | ".join(" / ".join(cell) for cell in cells), "|")


if __name__ == "__main__":
    main()
