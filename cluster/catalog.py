"""A catalog on disk: a folder of shards that each store the same settings and vocabulary."""

import shutil
import uuid
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

from packshot.proto.errors import CatalogError, CatalogNotFoundError, InvalidArgumentError
from packshot.proto.packing import pack, unpack
from packshot.shards.interface import Shard
from packshot.shards.local import LocalShard
from packshot.vision.vocabulary import Vocabulary

SHARDS_FOLDER = "packshot-shards"
MAX_SHARDS = 256
FEATURES = "hessian-rootsift-1"  # a new name for any change that makes stored features incomparable


@dataclass(frozen=True)
class Settings:
    """Fixed when a catalog is made."""

    catalog_id: str
    shards: int
    features: str = FEATURES


def open_shards(path: Path, create: bool, shards: int | None) -> list[Shard]:
    if shards is not None and not (isinstance(shards, int) and 1 <= shards <= MAX_SHARDS):
        raise InvalidArgumentError(f"shards must be a whole number from 1 to {MAX_SHARDS}, not {shards!r}")
    folder = path / SHARDS_FOLDER
    try:
        if not folder.is_dir():
            if not create:
                raise CatalogNotFoundError(f"there is no catalog in {path}: ingest or add products first")
            _create(folder, Settings(uuid.uuid4().hex, shards or 1), Vocabulary.default())
    except OSError as error:
        raise CatalogError(f"cannot make a catalog in {path}: {error.strerror}") from error

    with ExitStack() as opened:
        first = _open_shard(folder, 0, opened)
        settings = read_settings(first)
        if shards not in (None, settings.shards):
            raise InvalidArgumentError(f"the catalog in {path} has {settings.shards} shards, not {shards}")
        others = [_open_shard(folder, place, opened) for place in range(1, settings.shards)]
        if any(read_settings(shard) != settings for shard in others):
            raise CatalogError(f"{folder} mixes shards of different catalogs")
        opened.pop_all()
    return [first, *others]


def read_settings(shard: Shard) -> Settings:
    settings = Settings(**unpack(_required(shard, "settings")))
    if settings.features != FEATURES:
        raise CatalogError(f"the catalog's features, {settings.features!r}, need another release of Packshot")
    return settings


def read_vocabulary(shard: Shard) -> Vocabulary:
    return Vocabulary.from_bytes(_required(shard, "vocabulary"))


def _required(shard: Shard, name: str) -> bytes:
    value = shard.value(name)
    if value is None:
        raise CatalogError(f"the catalog is damaged: a shard has no {name}")
    return value


def _open_shard(folder: Path, place: int, opened: ExitStack) -> Shard:
    try:
        shard = LocalShard.open(folder / str(place))
    except CatalogNotFoundError as error:
        raise CatalogError(f"the catalog is damaged: shard {place} is missing from {folder}") from error
    opened.callback(shard.close)
    if unpack(_required(shard, "place")) != place:
        raise CatalogError(f"the catalog is damaged: {folder / str(place)} holds another shard")
    return shard


def _create(folder: Path, settings: Settings, vocabulary: Vocabulary) -> None:
    """All shards appear at once, by a rename. Of two processes that race, both use the winner's."""
    draft = folder.with_name(f".{folder.name}-{settings.catalog_id}")
    draft.mkdir(parents=True)
    try:
        values = {"settings": pack(asdict(settings)), "vocabulary": vocabulary.to_bytes()}
        for place in range(settings.shards):
            LocalShard.create(draft / str(place), vocabulary.words, values | {"place": pack(place)}).close()
        draft.rename(folder)
    except OSError:
        if not folder.is_dir():
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
