"""A catalog on disk: a folder of shards that each store the same settings, vocabularies and projection."""

import fcntl
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from packshot.cluster.checks import check_catalog_options, check_shards
from packshot.cluster.layout import SHARDS_FOLDER
from packshot.cluster.shard_set import ShardSet
from packshot.proto.durable import clear_scratch_beside, locked, make_folder, scratch_beside, sync_folder
from packshot.proto.errors import CatalogError, CatalogNotFoundError, InvalidArgumentError
from packshot.proto.packing import pack, unpack
from packshot.proto.requests import CatalogOptions
from packshot.shards.environment import storage_errors
from packshot.shards.interface import Shard
from packshot.shards.local import LocalShard
from packshot.shards.transaction import parsing
from packshot.vision.codebook import Codebook
from packshot.vision.model import Model
from packshot.vision.model_files import ModelIdentity, canonical_name, identify
from packshot.vision.presets import DEFAULT, NO_MODEL, PRESETS, Preset, preset_named
from packshot.vision.signatures import BITS, Signer

VALUE_NAMES = ("settings", "vocabulary", "signer")  # what makes a catalog; the same in all its shards

Values = Mapping[str, bytes]


@dataclass(frozen=True)
class Settings:
    """Fixed when a catalog is made."""

    catalog_id: str
    shards: int
    preset: str
    model: str  # a Hugging Face name, a folder's absolute path, or NO_MODEL
    model_version: str


def new_values(options: CatalogOptions) -> dict[str, bytes]:
    """The values of a new catalog. Downloads and runs the model, so it fails before anything is made."""
    check_catalog_options(options)
    preset, codebook = _preset_and_codebook(options)
    codebook.detector.check()
    identity, signer = _model_and_signer(options.model or preset.model, preset)
    settings = Settings(uuid.uuid4().hex, options.shards or 1, preset.name, identity.name, identity.version)
    return {"settings": pack(asdict(settings)), "vocabulary": codebook.to_bytes(), "signer": signer}


def revised_values(values: Values, options: CatalogOptions) -> dict[str, bytes]:
    """For a catalog that is to be built again: what the options name is new, and the rest stays."""
    check_catalog_options(options)
    settings, vocabulary, signer = settings_in(values), values["vocabulary"], values["signer"]
    preset, identity = PRESETS[settings.preset], ModelIdentity(settings.model, settings.model_version)
    if options.preset is not None or options.vocabulary is not None:
        preset, codebook = _preset_and_codebook(options)
        codebook.detector.check()
        vocabulary = codebook.to_bytes()
    if options.model is not None or preset.pads != PRESETS[settings.preset].pads:
        identity, signer = _model_and_signer(options.model or settings.model, preset)
    settings = Settings(uuid.uuid4().hex, settings.shards, preset.name, identity.name, identity.version)
    return {"settings": pack(asdict(settings)), "vocabulary": vocabulary, "signer": signer}


def values_for(values: Values, shards: int) -> dict[str, bytes]:
    """For another catalog that takes the same records, on any number of shards."""
    check_shards(shards)
    settings = replace(settings_in(values), catalog_id=uuid.uuid4().hex, shards=shards)
    return {**values, "settings": pack(asdict(settings))}


def read_values(shard: Shard | ShardSet) -> dict[str, bytes]:
    return {name: required(shard, name) for name in VALUE_NAMES}


def read_settings(shard: Shard | ShardSet) -> Settings:
    return settings_in({"settings": required(shard, "settings")})


def settings_in(values: Values) -> Settings:
    with parsing("its settings"):
        settings = Settings(**unpack(values["settings"]))
        check_shards(settings.shards)
        if not all(
            isinstance(each, str) for each in (settings.preset, settings.model, settings.model_version)
        ):
            raise TypeError("a name is no text")
    if settings.preset not in PRESETS:
        raise CatalogError(f"the catalog's preset, {settings.preset!r}, needs another release of Packshot")
    return settings


def codebook_in(values: Values) -> Codebook:
    try:
        return Codebook.from_bytes(values["vocabulary"])
    except ValueError as error:
        raise CatalogError(f"cannot use the catalog's vocabulary: {error}") from error


def signer_in(values: Values) -> Signer | None:
    with parsing("the signatures' projection"):
        arrays = unpack(values["signer"])
        if arrays is None:
            return None
        signer = Signer(**arrays)
        shapes = (len(signer.mean),), (len(signer.mean), BITS)
        if [(each.dtype.name, each.shape) for each in vars(signer).values()] != [
            ("float32", s) for s in shapes
        ]:
            raise ValueError("kernels index memory by these arrays without checks")
        return signer


def check_agreement(shard: Shard | ShardSet, options: CatalogOptions) -> None:
    """Refuses options that contradict an existing catalog."""
    check_catalog_options(options)
    settings = read_settings(shard)
    if options.shards not in (None, settings.shards):
        raise InvalidArgumentError(f"the catalog has {settings.shards} shards, not {options.shards}")
    advice = "leave the option out, or change it with `packshot reindex`"
    if options.preset is not None and preset_named(options.preset).name != settings.preset:
        raise InvalidArgumentError(
            f"the catalog has the preset {settings.preset!r}, not {options.preset!r}: {advice}"
        )
    if options.model is not None and settings.model not in (options.model, canonical_name(options.model)):
        raise InvalidArgumentError(
            f"the catalog has the model {settings.model!r}, not {options.model!r}: {advice}"
        )
    if options.vocabulary and _trained(options.vocabulary).to_bytes() != required(shard, "vocabulary"):
        raise InvalidArgumentError(f"the catalog has another vocabulary than {options.vocabulary}: {advice}")


def open_shards(path: Path, create: bool, options: CatalogOptions) -> list[Shard]:
    check_catalog_options(options)
    folder = path / SHARDS_FOLDER
    try:
        if not folder.is_dir():
            if not create:
                raise CatalogNotFoundError(f"there is no catalog in {path}: ingest or add products first")
            create_shards(folder, new_values(options))
    except OSError as error:
        raise CatalogError(f"cannot make a catalog in {path}: {error.strerror}") from error

    clear_scratch_beside(folder)  # a killed reindex can leave a whole copy
    with storage_errors(path), locked(path, fcntl.LOCK_SH), ExitStack() as opened:  # no reindex switches now
        first = _open_shard(folder, 0, opened)
        check_agreement(first, options)
        settings = read_settings(first)
        others = [_open_shard(folder, place, opened) for place in range(1, settings.shards)]
        if any(read_settings(shard) != settings for shard in others):
            raise CatalogError(f"{folder} mixes shards of different catalogs")
        opened.pop_all()
    return [first, *others]


def create_shard(folder: Path, values: Values, place: int) -> LocalShard:
    """One shard, in `folder` itself."""
    return LocalShard.create(folder, codebook_in(values).visual.words, {**values, "place": pack(place)})


def create_shards(folder: Path, values: Values) -> None:
    """Of two processes that race, both use the winner's."""
    try:
        with drafting(folder) as draft:
            for place in range(settings_in(values).shards):
                create_shard(draft / str(place), values, place).close()
    except OSError:
        if not folder.is_dir():
            raise


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """A folder to fill. It takes the name `folder` at the end of the block, or goes on an exception."""
    make_folder(folder.parent)
    with scratch_beside(folder) as scratch:
        make_folder(draft := scratch / folder.name)
        yield draft
        draft.rename(folder)
    sync_folder(folder.parent)


def _model_and_signer(name: str, preset: Preset) -> tuple[ModelIdentity, bytes]:
    if name == NO_MODEL:
        return ModelIdentity(NO_MODEL, ""), pack(None)
    identity = identify(name)
    return identity, pack(vars(Signer.for_model(Model(identity, preset.pads))))


def _preset_and_codebook(options: CatalogOptions) -> tuple[Preset, Codebook]:
    """A trained vocabulary brings the preset that it was trained for."""
    if options.vocabulary is None:
        preset = DEFAULT if options.preset is None else preset_named(options.preset)
        return preset, preset.codebook()
    codebook = _trained(options.vocabulary)
    preset = next(preset for preset in PRESETS.values() if preset.detector == codebook.detector)
    if options.preset is not None and preset_named(options.preset) is not preset:
        raise InvalidArgumentError(
            f"{options.vocabulary} was trained for the preset {preset.name!r}, not {options.preset!r}"
        )
    return preset, codebook


def _trained(path: Path) -> Codebook:
    try:
        return Codebook.from_bytes(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InvalidArgumentError(f"cannot use the vocabulary {path}: {cause}") from error


def required(shard: Shard | ShardSet, name: str) -> bytes:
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
    if unpack(required(shard, "place")) != place:
        raise CatalogError(f"the catalog is damaged: {folder / str(place)} holds another shard")
    return shard
