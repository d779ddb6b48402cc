"""`packshot reindex`: new shards from the old ones' records and pictures, which then take their place.

Searches and writes go on meanwhile. Writers wait only while the last changes are copied and the two folders
change names; then they find their files replaced, and open the new ones (`renewing.py`).
"""

import fcntl
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from pathlib import Path

from packshot.cluster import catalog
from packshot.cluster.backup import WEIGHTS
from packshot.cluster.ingestion import ROWS_AT_ONCE, usable_cores
from packshot.cluster.layout import SHARDS_FOLDER, read_layout, replica_path
from packshot.cluster.records import PICTURE_SIDE, Draft, Recorder
from packshot.cluster.shard_set import ShardSet
from packshot.cluster.weights import WordWeights
from packshot.proto.durable import exchange, locked, make_folder, scratch_beside
from packshot.proto.errors import CatalogError
from packshot.proto.requests import CatalogOptions
from packshot.shards import journal
from packshot.shards.contents import LocalContents, differing_products, differing_values, each_batch
from packshot.shards.interface import Delete, ImageRecord, Put
from packshot.shards.local import LocalShard
from packshot.vision.decode import Photo

FEW_CHANGES = 16  # products; writers may wait for so many
MOST_ROUNDS = 8  # of catching up, after which they wait for whatever is left

# Given the number of images: a function to call with the number of those that were just finished.
Progress = Callable[[int], AbstractContextManager[Callable[[int], None]]]


def reindex_folder(folder: Path, options: CatalogOptions, progress: Progress) -> int:
    """Returns the number of images. Until the very end, a failure or a crash changes nothing."""
    _refuse_a_cluster(folder)
    with ExitStack() as stack:
        old = stack.enter_context(closing(ShardSet(catalog.open_shards(folder, False, CatalogOptions()))))
        before = catalog.read_values(old)
        values = catalog.revised_values(before, options)
        pool = stack.enter_context(ThreadPoolExecutor(usable_cores(), "packshot-reindex"))
        converter = _Converter(before, values, options, pool)
        try:
            scratch = stack.enter_context(scratch_beside(folder / SHARDS_FOLDER))
            for name in ("new", "trial"):
                make_folder(scratch / name)
            exchange(scratch / "new", scratch / "trial")  # a file system that cannot says so at once
            copies = [
                _Copy(stack, replica_path(folder, place, 0), scratch / "new" / str(place), values, place)
                for place in range(len(old.shards))
            ]
            with progress(sum(old.ask_all(lambda shard: shard.stats().images))) as advance:
                _build(copies, converter, advance)
            with locked(folder, fcntl.LOCK_EX), ExitStack() as frozen:
                for copy in copies:
                    frozen.enter_context(copy.source.frozen())
                images = sum(copy.finish(converter) for copy in copies)
                _refuse_a_cluster(folder)
                _set_replicas_aside(folder)
                exchange(scratch / "new", folder / SHARDS_FOLDER)
        except OSError as error:
            raise CatalogError(f"cannot reindex the catalog in {folder}: {error.strerror}") from error
    return images


class _Converter:
    """Works out again what the options name, and keeps the rest, which came from the original files."""

    def __init__(
        self, before: catalog.Values, after: catalog.Values, options: CatalogOptions, pool: Executor
    ) -> None:
        self.recorder, self._pool = Recorder(after), pool
        self.extracts = options.preset is not None or options.vocabulary is not None
        self._embeds = options.model is not None or before["signer"] != after["signer"]

    def converted(self, puts: Sequence[Put]) -> Sequence[Put]:
        if not (self.extracts or self._embeds):
            return puts
        old = [image for put in puts for image in put.images]
        groups = (old[first : first + ROWS_AT_ONCE] for first in range(0, len(old), ROWS_AT_ONCE))
        new = (image for group in self._pool.map(self._records, groups) for image in group)
        return [replace(put, images=[next(new) for _ in put.images]) for put in puts]

    def _records(self, images: Sequence[ImageRecord]) -> list[ImageRecord]:
        drafts, codebook = [], self.recorder.codebook
        for image in images:
            picture = Photo(image.picture).pixels(PICTURE_SIDE)
            if self.extracts:
                image = replace(image, features=codebook.describe(picture, codebook.detector.catalog))
            if self._embeds:
                image = replace(image, embedding=None, signature=None)
            drafts.append(Draft(image, picture))
        return self.recorder.finish(drafts) if self._embeds else [draft.record for draft in drafts]


class _Copy:
    """One shard, and the new one that follows it."""

    def __init__(self, stack: ExitStack, old: Path, new: Path, values: catalog.Values, place: int) -> None:
        self.source = stack.enter_context(closing(LocalContents(old)))
        self.shard: LocalShard = stack.enter_context(catalog.create_shard(new, values, place))
        self._own = stack.enter_context(closing(LocalContents(new)))
        self._revision: int | None = None  # of the source, when the last round began

    def catch_up(self, converter: _Converter, advance: Callable[[int], None] = lambda _: None) -> int:
        """Returns how many products had changed."""
        self._revision, changed = self.source.changed_since(self._revision)
        if changed is None:
            differing, surplus = differing_products(self.source, self._own)
            changed = differing + surplus
        gone = set(changed)
        for puts in each_batch(self.source, changed):
            self.shard.write(converter.converted(puts))
            gone -= {put.product_id for put in puts}
            advance(sum(len(put.images) for put in puts))
        self.shard.write([Delete(product_id) for product_id in gone])
        return len(changed)

    def finish(self, converter: _Converter) -> int:
        """The journal comes along, so that a write that a server's client retries is still applied once."""
        self.catch_up(converter)
        kept = (journal.PREFIX,) if converter.extracts else (journal.PREFIX, WEIGHTS)
        self.shard.write(
            [each for each in differing_values(self.source, self._own) if each.name.startswith(kept)]
        )
        images = self.shard.stats().images
        self._own.close()
        self.shard.close()
        return images


def _build(copies: Sequence[_Copy], converter: _Converter, advance: Callable[[int], None]) -> None:
    for copy in copies:
        copy.catch_up(converter, advance)
    if converter.extracts:
        together = ShardSet([copy.shard for copy in copies])
        WordWeights(together, converter.recorder.vocabulary.words).refresh_if_stale(0)
    for copy in copies:
        copy.shard.wait_for_merges()
    for _ in range(MOST_ROUNDS):
        if sum(copy.catch_up(converter) for copy in copies) <= FEW_CHANGES:
            break


def _refuse_a_cluster(folder: Path) -> None:
    if read_layout(folder):
        raise CatalogError(
            f"the catalog in {folder} belongs to a cluster: restore a backup of it into a folder, reindex "
            "that, and start a cluster from there"
        )


def _set_replicas_aside(folder: Path) -> None:
    """Those that a former cluster left would pass for copies of the new shards."""
    if (replicas := replica_path(folder, 0, 1).parent).exists():
        replicas.rename(replicas.with_name(f"{replicas.name}.replaced-{time.time_ns() // 1_000_000}"))
