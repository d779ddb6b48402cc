"""What `ingest` is given (folders, manifests, single pictures) as rows."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from packshot.client.images import check_image_file
from packshot.client.manifest import read_manifest
from packshot.proto.errors import ImageError, ManifestError
from packshot.proto.requests import Row
from packshot.proto.results import RowFailure

# What operating systems, archivers and file servers leave behind, besides hidden files.
_LITTER = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *("__macosx", "icon\r", "@eadir", "lost+found"),
}


def read_source(source: Path, is_catalog: Callable[[Path], bool]) -> list[Row | RowFailure]:
    """Raises ManifestError if the source cannot be read, or lists nothing."""
    if source.is_dir():
        if is_catalog(source):
            raise ManifestError(f"{source}: this is a catalog's folder; keep the images in another one")
        entries = list(_read_folder(source, is_catalog))
    elif isinstance(picture := _picture(source, source.stem), Row):
        entries = [picture]
    else:
        entries = list(read_manifest(source))
    if not entries:
        raise ManifestError(f"{source}: no images found")
    return entries


def _read_folder(folder: Path, is_catalog: Callable[[Path], bool]) -> Iterator[Row | RowFailure]:
    """A file is a product named after its stem; a subfolder is one product with all the images beneath it."""

    def beneath(path: Path, product_id: str, parents: tuple[Path, ...]) -> Iterator[Row | RowFailure]:
        try:
            if not path.is_dir():
                yield _picture(path, product_id)
                return
            real = path.resolve()
            if is_catalog(path) or any(parent.is_relative_to(real) for parent in parents):  # a link back up
                return
            children = _children(path)
        except OSError as error:
            yield RowFailure(str(path), product_id, str(path.absolute()), f"cannot read it: {error.strerror}")
            return
        if not children and len(parents) == 1:
            yield RowFailure(str(path), product_id, str(path.absolute()), "the product's folder is empty")
        for child in children:
            yield from beneath(child, product_id, (*parents, real))

    try:
        products = [(path, path.name if path.is_dir() else path.stem) for path in _children(folder)]
    except OSError as error:
        raise ManifestError(f"{folder}: {error.strerror}") from error
    top = (folder.resolve(),)
    for path, product_id in products:
        yield from beneath(path, product_id, top)


def _children(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        names = sorted(entry.name for entry in entries)
    return [folder / name for name in names if not _is_litter(name.lower())]


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER or name.endswith("zone.identifier")


def _picture(path: Path, product_id: str) -> Row | RowFailure:
    try:
        check_image_file(path)
    except ImageError as error:
        return RowFailure(str(path), product_id, str(path.absolute()), str(error))
    return Row(str(path), product_id, str(path.absolute()))
