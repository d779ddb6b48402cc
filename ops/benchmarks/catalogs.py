"""The catalogs and labelled photos that recognition is fitted and measured on."""

import csv
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from embedding_cache import cached_embeddings
from sets import DATA, labelled, manifests, queries

from packshot.client import Client


@dataclass(frozen=True)
class Photo:
    path: Path
    product_id: str  # empty when the right answer is "no match"
    held_out: bool  # from the half of the products that nothing is fitted on


def is_held_out(name: str) -> bool:
    return zlib.crc32(name.encode()) % 2 == 1


def photos(name: str, half: bool = False) -> list[Photo]:
    """A photo goes with the product that it shows, also when the catalog lacks it; else by its name."""
    return [
        Photo(asked.path, asked.product_id, is_held_out(shown.product_id or shown.path.name))
        for asked, shown in zip(queries(name, half), queries(name), strict=True)
    ]


class Catalogs:
    """Each set's catalog, made on first use from one copy of the distractors."""

    def __init__(self, folder: Path, model: str | None) -> None:
        self.scratch, self._model = folder, model

    def folder(self, name: str, half: bool = False) -> Path:
        own, distractors = manifests(name, half)
        base, folder = self.scratch / "distractors", self.scratch / f"{name}-{half}"
        if not base.exists():
            self.load(base, distractors)
        if not folder.exists():
            self.load(shutil.copytree(base, folder), own)
        return folder

    def logo_images(self) -> tuple[Path, dict[str, str]]:
        """A catalog in which each image file of `logos` is a product, and each one's brand."""
        source, manifest = DATA / "logos" / "catalog.csv", self.scratch / "logo-images.csv"
        header, *rows = csv.reader(source.read_text(encoding="utf-8").splitlines())
        with manifest.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(
                [header, *([source.parent / r[0], Path(r[0]).name, *r[2:]] for r in rows)]
            )
        self.load(self.scratch / "logo-images", manifest)
        return self.scratch / "logo-images", {item.path.name: item.product_id for item in labelled(source)}

    def load(self, folder: Path, source: Path) -> None:
        with Client.open(folder, model=self._model) as shop, cached_embeddings():
            shop.ingest(source)


@contextmanager
def scratch_catalogs(model: str | None = None) -> Iterator[Catalogs]:
    with tempfile.TemporaryDirectory() as folder:
        yield Catalogs(Path(folder), model)
