"""The demo: draw a catalog and photos of it, ingest, search, and draw the results."""

import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from packshot.client import drawing
from packshot.client.client import Client
from packshot.client.synthetic import packshot, photo_of, product_name
from packshot.proto.errors import InvalidArgumentError

_PRODUCTS = 24  # with the seeds 0 to 23
_PHOTOS = [  # the pack's seed, its rotation in degrees, and its share of the frame
    (5, -18, 0.24),
    (11, 165, 0.16),
    (14, -65, 0.1),
    (29, 10, 0.22),  # not in the catalog
]
_WIDTH = 1600  # of the picture


def run_demo(out: Path, keep: Path | None, say: Callable[[str], None]) -> None:
    """Writes only `out`, unless `keep` names a new or empty folder for the images and the catalog."""
    drawing.check_output(out)
    if keep and keep.exists() and any(keep.iterdir()):
        raise InvalidArgumentError(f"{keep} is not empty: choose a new folder")
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory(prefix="packshot-demo-") as name:
        folder = Path(name)
        say(f"Drawing {_PRODUCTS} products and {len(_PHOTOS)} photos")
        photos = _draw_files(folder)
        with Client.open(folder / "catalog", model="none") as shop:
            report = shop.ingest(folder / "products")
            say(f"Indexed {report.products} products")
            shop.search(next(iter(photos)))  # loads the kernels, so that the times below are the usual ones
            cards, right = [], 0
            for photo, truth in photos.items():
                result = shop.search(photo)
                found = result.best.product_id if result.best else result.status
                right += found == truth
                remark = "" if found == truth else f"  WRONG: expected {truth}"
                say(f"  {photo.name}  {found:<28}{result.timings_ms['total']:4.0f} ms{remark}")
                cards.append(drawing.draw_result(shop, photo.read_bytes(), result, photo.name))
    page = drawing.sheet(cards)
    page.thumbnail((_WIDTH, page.height))
    drawing.save(page, out)
    say(f"{right} of {len(photos)} answers are right; the last photo's product is not in the catalog")
    say(f"Wrote {out}")


def _draw_files(folder: Path) -> dict[Path, str]:
    """Each photo with its right answer: a product's id, or "no_match"."""
    for name in ("products", "photos"):
        (folder / name).mkdir(parents=True)
    for seed in range(_PRODUCTS):
        packshot(seed).save(folder / "products" / f"{_product_id(seed)}.jpg", quality=92)
    photos = {}
    for number, (seed, rotation, share) in enumerate(_PHOTOS, 1):
        path = folder / "photos" / f"photo-{number}.jpg"
        path.write_bytes(photo_of(packshot(seed), number, rotation=rotation, share=share, tilt=32).jpeg())
        photos[path] = _product_id(seed) if seed < _PRODUCTS else "no_match"
    return photos


def _product_id(seed: int) -> str:
    return product_name(seed).lower().replace(" ", "-")
