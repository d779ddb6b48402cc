"""`packshot check`: every shard and replica in a folder, and whether they make one catalog."""

import fcntl
from contextlib import closing
from pathlib import Path

from packshot.cluster import catalog
from packshot.cluster.backup import RESTORING
from packshot.cluster.layout import SHARDS_FOLDER, read_layout, replica_path
from packshot.cluster.records import Recorder
from packshot.cluster.shard_set import place_of
from packshot.proto.durable import locked
from packshot.proto.errors import CatalogError, CatalogNotFoundError
from packshot.proto.packing import unpack
from packshot.proto.results import CheckReport
from packshot.shards.contents import LocalContents, each_digest
from packshot.shards.inspection import shard_faults
from packshot.shards.local import LocalShard


def check_folder(folder: Path) -> CheckReport:
    """Of a cluster on several machines, it checks the replicas that lie on this one."""
    if not folder.is_dir():
        raise CatalogNotFoundError(f"there is no catalog in {folder}")
    with locked(folder, fcntl.LOCK_SH):  # a reindex switches over afterwards
        return _check(folder)


def _check(folder: Path) -> CheckReport:
    expected = _expected(folder)
    faults: list[str] = []
    sizes: dict[int, tuple[int, int]] = {}
    first: catalog.Values | None = None
    for place, path in expected:
        found = shard_faults(path) if path.is_dir() else ["the shard is missing"]
        if not found:
            try:
                with LocalShard.open(path) as shard:
                    values, stats = catalog.read_values(shard), shard.stats()
                    found = _misfits(shard, path, place, first or values)
                first, sizes[place] = first or values, (stats.products, stats.images)
            except CatalogError as error:
                found = [str(error)]
        faults += [f"{path.relative_to(folder)}: {fault}" for fault in found]
    if first and not read_layout(folder):
        absent = set(range(catalog.settings_in(first).shards)) - {place for place, _ in expected}
        faults += [f"{SHARDS_FOLDER}/{place}: the shard is missing" for place in sorted(absent)]
    products, images = (sum(size[column] for size in sizes.values()) for column in (0, 1))
    return CheckReport(len(expected), products, images, faults)


def _expected(folder: Path) -> list[tuple[int, Path]]:
    """Each copy's place and folder."""
    if layout := read_layout(folder):
        copies = [(place, replica_path(folder, place, index)) for place, index, _ in layout.each_seat()]
        return [(place, path) for place, path in copies if layout.ray_address is None or path.is_dir()]
    if not (folder / SHARDS_FOLDER).is_dir():
        raise CatalogNotFoundError(f"there is no catalog in {folder}")
    places = {int(path.name) for path in (folder / SHARDS_FOLDER).iterdir() if path.name.isdecimal()}
    return [(place, replica_path(folder, place, 0)) for place in sorted(places | {0})]


def _misfits(shard: LocalShard, path: Path, place: int, values: catalog.Values) -> list[str]:
    if catalog.read_values(shard) != values:
        return ["it belongs to another catalog than the shards before it"]
    if unpack(catalog.required(shard, "place")) != place:
        return ["it holds another shard"]
    if shard.value(RESTORING):
        return ["a restore has not finished: run `packshot restore` again"]
    shards = Recorder(values).settings.shards  # which reads the vocabulary and the projection too
    with closing(LocalContents(path)) as contents:
        strays = [each.name for each in each_digest(contents) if place_of(each.name, shards) != place]
    return [f"product {product_id!r} belongs on another shard" for product_id in strays]
