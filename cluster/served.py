"""A coordinator behind a server, over the shards in a folder or over replicas elsewhere."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, cast

import numpy as np

from packshot.cluster import backup, catalog, uploads
from packshot.cluster.coordinator import Coordinator
from packshot.cluster.ingestion import Outcome
from packshot.cluster.layout import check_embedded_use, replica_path
from packshot.cluster.renewing import renewing
from packshot.proto.calls import current_call
from packshot.proto.errors import UnavailableError
from packshot.proto.requests import CatalogOptions, ImageData, SearchOptions, Upload
from packshot.proto.results import SearchResult
from packshot.shards.contents import Contents, LocalContents
from packshot.shards.interface import Shard
from packshot.shards.journal import JournaledShard
from packshot.shards.remote import RemoteShard

# Prepares uploads on other machines, given the catalog's values and the way to prepare them here.
Spreader = Callable[[Iterator[Upload], Mapping[str, bytes], uploads.Preparer], Iterator[Outcome]]


class ServedCoordinator(Coordinator):
    def __init__(
        self, shards: Sequence[Shard], contents: Sequence[Contents], spread: Spreader | None
    ) -> None:
        super().__init__(shards)
        self._contents, self._spread = contents, spread
        self._remote = isinstance(shards[0], RemoteShard)
        self._checked: tuple[dict[int, str], bytes | None] = {}, None  # stamps, and the weights' version then
        self._warm_up()

    @classmethod
    def local(cls, folder: Path, options: CatalogOptions) -> Self:
        """Makes the catalog if there is none, and goes on with the new one after a reindex."""
        first = cls._open(folder, True, options)
        return renewing(first, folder, lambda: cls._open(folder, False, CatalogOptions()))

    @classmethod
    def _open(cls, folder: Path, create: bool, options: CatalogOptions) -> Self:
        check_embedded_use(folder, writing=True)
        opened = catalog.open_shards(folder, create, options)
        shards = [JournaledShard(shard, lambda: check_embedded_use(folder, writing=True)) for shard in opened]
        contents = [LocalContents(replica_path(folder, place, 0)) for place in range(len(shards))]
        return cls(cast(list[Shard], shards), contents, None)

    @classmethod
    def remote(cls, shards: Sequence[RemoteShard], spread: Spreader | None = None) -> Self:
        return cls(cast(list[Shard], shards), cast(list[Contents], shards), spread)

    def search(self, image: ImageData, options: SearchOptions) -> SearchResult:
        """Saves a round trip: it takes the word weights for current, unless the shards' stamps have moved."""
        call = current_call()
        call.partial, call.trusts_weights = options.partial, self._remote
        stamps, version = self._checked
        result = super().search(image, options)
        if call.trusts_weights and call.stamps != stamps:
            call.trusts_weights = False
            self._checked = _, latest = dict(call.stamps), self._weights.version()
            if latest != version:
                result = super().search(image, options)
        return dataclasses.replace(result, missing_shards=sorted(call.missing)) if call.missing else result

    def backup(self) -> Iterator[bytes]:
        return backup.backup_parts(self._contents)

    def restore(self, parts: Iterable[bytes]) -> None:
        backup.restore_running(self._set, parts)

    def close(self) -> None:
        for contents in self._contents:
            if isinstance(contents, LocalContents):
                contents.close()
        super().close()

    def _prepare(self, files: Iterator[Upload]) -> Iterator[Outcome]:
        if self._spread is None:
            return super()._prepare(files)
        return self._spread(files, catalog.read_values(self._set), super()._prepare)

    def _warm_up(self) -> None:
        """Loads the kernels and the model, so that the first caller does not wait for them."""
        noise = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8).repeat(6, 0).repeat(6, 1)
        with suppress(UnavailableError):
            super().search(noise, SearchOptions())
