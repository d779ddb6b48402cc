"""Backups: a catalog's values and products in one file, which fits any number of shards.

Writes go on meanwhile. Each product is saved whole, as it was at some moment during the backup.
"""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from packshot.cluster import catalog
from packshot.cluster.checks import check_metadata, check_product_id
from packshot.cluster.ingestion import BATCH
from packshot.cluster.layout import SHARDS_FOLDER, read_layout, replica_path
from packshot.cluster.records import Recorder
from packshot.cluster.shard_set import ShardSet
from packshot.proto.backup_file import (
    count_products,
    framed,
    read_parts,
    records_in,
    write_backup,
)
from packshot.proto.errors import BackupError, CatalogError, ImageError, InvalidArgumentError
from packshot.proto.requests import CatalogOptions
from packshot.proto.v1 import shard_pb2
from packshot.proto.wire import Packer
from packshot.shards import journal
from packshot.shards.contents import Contents, LocalContents, each_batch
from packshot.shards.interface import ImageRecord, Put
from packshot.vision.decode import Photo, image_format

FORMAT = 1
RESTORING = journal.PREFIX + "restoring"  # the id of a backup whose loading has begun and not ended
WEIGHTS = "weights"  # what the names of the values begin with that follow from the products


@dataclass(frozen=True)
class BackupHeader:
    format: int
    backup_id: str
    values: dict[str, bytes]


_HEADER = Packer(BackupHeader, shard_pb2.BackupHeader)
PUT = Packer(Put, shard_pb2.Put)


def catalog_values(shard: Contents) -> dict[str, bytes]:
    """Settings, vocabularies, the model's identity and the word weights: what every shard has alike."""
    names = [each.name for each in shard.value_digests()]
    return shard.values([name for name in names if name != "place" and not name.startswith(journal.PREFIX)])


def backup_parts(shards: Sequence[Contents]) -> Iterator[bytes]:
    def records() -> Iterator[bytes]:
        yield _HEADER.dump(BackupHeader(FORMAT, uuid.uuid4().hex, catalog_values(shards[0])))
        for shard in shards:
            after = ""
            while page := [each.name for each in shard.product_digests(after)]:
                for puts in each_batch(shard, page):
                    yield from map(PUT.dump, puts)
                after = page[-1]

    return framed(records())


def back_up_folder(folder: Path, shards: int, path: Path) -> int:
    with ExitStack() as stack:
        paths = [replica_path(folder, place, 0) for place in range(shards)]
        contents = [stack.enter_context(closing(LocalContents(each))) for each in paths]
        return write_backup(path, lambda: backup_parts(contents))


def restored_values(path: Path, options: CatalogOptions) -> dict[str, bytes]:
    """The values of a new catalog for this backup, which is checked from end to end."""
    if replace(options, shards=None) != CatalogOptions():
        raise InvalidArgumentError("a backup brings its own preset, model and vocabulary")
    count_products(path)
    values = _header(records_in(read_parts(path))).values
    return catalog.values_for(values, options.shards or catalog.settings_in(values).shards)


def restore_folder(path: Path, folder: Path, options: CatalogOptions) -> None:
    """The catalog appears whole, by a rename, or not at all."""
    if (folder / SHARDS_FOLDER).exists() or read_layout(folder):
        raise CatalogError(f"there is already a catalog in {folder}: restore into a new folder")
    values = restored_values(path, options)
    try:
        with catalog.drafting(folder / SHARDS_FOLDER) as draft, ExitStack() as stack:
            places = range(catalog.settings_in(values).shards)
            shards = [stack.enter_context(catalog.create_shard(draft / str(p), values, p)) for p in places]
            records = records_in(read_parts(path))
            _header(records)
            _load(stack.enter_context(closing(ShardSet(shards))), records)
    except OSError as error:
        raise CatalogError(f"cannot make a catalog in {folder}: {error.strerror}") from error


def restore_running(shards: ShardSet, parts: Iterable[bytes]) -> None:
    """Into an empty catalog, or to finish a restore of the same backup that was interrupted."""
    records = records_in(parts)
    header = _header(records)
    if not _comparable(header.values, catalog.read_values(shards)):
        raise BackupError(
            "the backup has another preset, model or vocabulary than this catalog: restore it with --data, "
            "or with `packshot cluster up --restore`"
        )
    products = sum(shards.ask_all(lambda shard: shard.stats().products))
    if products and shards.value(RESTORING) != header.backup_id.encode():
        raise BackupError(f"the catalog is not empty: it has {products:,} products")
    shards.set_values({RESTORING: header.backup_id.encode()})
    _load(shards, records)
    weights = {name: value for name, value in header.values.items() if name.startswith(WEIGHTS)}
    shards.set_values(weights | {RESTORING: b""})


def _header(records: Iterator[bytes]) -> BackupHeader:
    header = _HEADER.load(next(records, b""))
    if header.format != FORMAT:
        raise BackupError(f"the backup has format {header.format}, and this release reads format {FORMAT}")
    if lacking := set(catalog.VALUE_NAMES) - set(header.values):
        raise BackupError(f"the backup is damaged: it has no {min(lacking)}")
    return header


def _comparable(one: Mapping[str, bytes], other: Mapping[str, bytes]) -> bool:
    """Whether two catalogs make the same records. Their signers may differ by a machine's rounding."""
    first, second = (replace(catalog.settings_in(each), catalog_id="", shards=1) for each in (one, other))
    if first != second or one["vocabulary"] != other["vocabulary"]:
        return False
    arrays = (vars(signer).values() if (signer := catalog.signer_in(each)) else () for each in (one, other))
    return all(a.shape == b.shape and np.allclose(a, b, atol=0.01) for a, b in zip(*arrays, strict=True))


def _fits(image: ImageRecord, recorder: Recorder) -> bool:
    """What a search relies on, and a shard cannot know."""
    colours, embedding, signer = image.features.colours, image.embedding, recorder.signer
    with suppress(ImageError):
        return bool(
            (image_format(image.picture), Photo(image.picture).size) == ("JPEG", image.size)
            and (colours is None or colours.max(initial=0) < recorder.codebook.colours.words)
            and (None if embedding is None else embedding.shape) == (signer.mean.shape if signer else None)
        )
    return False


def _load(shards: ShardSet, records: Iterator[bytes]) -> None:
    recorder = Recorder(catalog.read_values(shards))
    batch: list[Put] = []
    images = 0
    for put in map(PUT.load, records):
        check_product_id(put.product_id)
        check_metadata(put.metadata)
        if not all(_fits(image, recorder) for image in put.images):
            raise BackupError(f"the backup is damaged: an image of {put.product_id!r} does not fit")
        batch.append(put)
        images += len(put.images)
        if images >= BATCH:
            shards.write(batch)
            batch, images = [], 0
    shards.write(batch)
