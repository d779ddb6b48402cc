"""What `ingest` is given (folders, manifests, single pictures) as rows."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packshot.client.failed_rows import SUFFIX
from packshot.client.images import check_image_file, full_path
from packshot.client.manifest import Manifest, read_manifest
from packshot.cluster.layout import CLUSTER_FOLDER, SHARDS_FOLDER
from packshot.proto.errors import ImageError, ManifestError
from packshot.proto.requests import Row
from packshot.proto.results import RowFailure

# What operating systems, archivers and file servers leave behind, besides hidden files.
_LITTER = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *("__macosx", "icon\r", "@eadir", "lost+found"),
}


@dataclass
class Export:
    """All the sources of one ingestion."""

    entries: list[Row | RowFailure] = field(default_factory=list)
    # By product id: the metadata that its own sources speak of, if only by empty cells.
    fields: dict[str, set[str]] = field(default_factory=dict)
    incomplete: list[str] = field(default_factory=list)  # signs that a source is only a part

    def add(self, manifest: Manifest) -> None:
        self.entries += manifest.entries
        for product_id in {entry.product_id for entry in manifest.entries}:
            others = self.fields.get(product_id)
            self.fields[product_id] = manifest.fields | others if others else manifest.fields
        if manifest.incomplete:
            self.incomplete.append(manifest.incomplete)


def read_export(
    sources: Iterable[Path], catalog: Path | None = None, columns: Mapping[str, str] | None = None
) -> Export:
    """Raises ManifestError if a source cannot be read, or lists nothing.

    Catalogs inside a folder are passed over, and so is `catalog`, which may still be empty.
    `columns` maps our names to a manifest's headers.
    """
    export = Export()
    for source in sources:
        if re.match(r"(https?|s3|gs):/", str(source)):
            raise ManifestError(
                "a source is a local file or folder: download it first. Its images may be URLs"
            )
        before = len(export.entries)
        try:
            if source.is_dir():
                export.entries += _read_folder(source, catalog)
            elif isinstance(picture := _picture(source, source.stem), Row):
                export.entries.append(picture)
            else:
                export.add(read_manifest(source, columns))
        except OSError as error:
            raise ManifestError(f"{source}: {error.strerror}") from error
        if len(export.entries) == before:
            raise ManifestError(f"{source}: no images found")
    return export


def read_source(
    source: Path, catalog: Path | None = None, columns: Mapping[str, str] | None = None
) -> list[Row | RowFailure]:
    return read_export([source], catalog, columns).entries


def _read_folder(folder: Path, catalog: Path | None) -> Iterator[Row | RowFailure]:
    """A file is a product named after its stem; a subfolder is one product with all the images beneath it."""

    def beneath(path: Path, product_id: str, parents: tuple[Path, ...]) -> Iterator[Row | RowFailure]:
        try:
            if not path.is_dir():
                yield _picture(path, product_id)
                return
            real = path.resolve()
            leads_back_up = any(parent.is_relative_to(real) for parent in parents)
            if leads_back_up or real == catalog or (path / SHARDS_FOLDER).is_dir():
                return
            children = _children(path)
        except OSError as error:
            yield RowFailure(str(path), product_id, full_path(path), f"cannot read it: {error.strerror}")
            return
        if not children and len(parents) == 1:
            yield RowFailure(str(path), product_id, full_path(path), "the product's folder is empty")
        for child in children:
            yield from beneath(child, product_id, (*parents, real))

    top = (folder.resolve(),)
    for path in _children(folder):
        yield from beneath(path, path.name if path.is_dir() else path.stem, top)


def _children(folder: Path) -> list[Path]:
    return sorted((path for path in folder.iterdir() if not _is_skipped(path.name.lower())), key=str)


def _is_skipped(name: str) -> bool:
    return (
        name.startswith(".")
        or name in _LITTER
        or name.endswith(("zone.identifier", SUFFIX))
        or name in (SHARDS_FOLDER, CLUSTER_FOLDER)
    )


def _picture(path: Path, product_id: str) -> Row | RowFailure:
    try:
        check_image_file(path)
    except ImageError as error:
        return RowFailure(str(path), product_id, full_path(path), str(error))
    return Row(str(path), product_id, full_path(path))
