"""Finding a neural model's files, and telling whether they are the ones that a catalog was made with."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from packshot.proto.errors import CatalogError

_SETTINGS = ("config.json", "preprocessor_config.json")
_PATTERNS = [*_SETTINGS, "model*.safetensors", "model.safetensors.index.json"]  # no pickle and no code
_FOLDER_VERSION = "sha256:"


@dataclass(frozen=True)
class ModelIdentity:
    name: str  # on Hugging Face, or a folder's absolute path
    version: str  # the commit, or a hash of the folder's files


def canonical_name(name: str) -> str:
    """A folder's absolute path, or the Hugging Face name as it is."""
    path = Path(name).expanduser()
    return str(path.resolve()) if path.is_dir() or name.startswith((".", "/", "~")) else name


def identify(name: str) -> ModelIdentity:
    """Downloads the model, unless it is a folder or in Hugging Face's cache."""
    name = canonical_name(name)
    if Path(name).is_absolute():
        return ModelIdentity(name, _folder_version(Path(name)))
    return ModelIdentity(name, _snapshot(name, None).name)


def model_folder(model: ModelIdentity) -> Path:
    """A Hugging Face model stays at its commit, whatever has been published since."""
    if not model.version.startswith(_FOLDER_VERSION):
        return _snapshot(model.name, model.version)
    if _folder_version(Path(model.name)) != model.version:
        raise CatalogError(
            f"the model in {model.name} has changed since the catalog was made: "
            "put the old one back, or run `packshot reindex --model` with it"
        )
    return Path(model.name)


def _snapshot(name: str, commit: str | None) -> Path:
    from huggingface_hub import snapshot_download

    def look(cached: bool) -> Path:
        found = snapshot_download(name, revision=commit, allow_patterns=_PATTERNS, local_files_only=cached)
        return _complete(Path(found), name)

    try:
        return look(cached=True)
    except OSError, ValueError, CatalogError:  # not there, or its download was cut short
        pass
    try:
        return look(cached=False)
    except CatalogError:
        raise
    except Exception as error:  # the hub's errors and its HTTP client's have no common base
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise CatalogError(
            f"cannot download the model {name!r}: {cause}. A catalog's model can also be a folder, or 'none'"
        ) from error


def _complete(folder: Path, name: str) -> Path:
    for pattern in (*_SETTINGS, "model*.safetensors"):
        if not any(folder.glob(pattern)):
            raise CatalogError(f"cannot use the model {name!r}: it has no {pattern.replace('*', '')}")
    return folder


def _folder_version(folder: Path) -> str:
    if not folder.is_dir():
        raise CatalogError(f"cannot use the model {str(folder)!r}: there is no such folder")
    _complete(folder, str(folder))
    digest = hashlib.sha256()
    try:
        for path in sorted(path for pattern in _PATTERNS for path in folder.glob(pattern)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    except OSError as error:
        raise CatalogError(f"cannot read the model in {folder}: {error.strerror}") from error
    return _FOLDER_VERSION + digest.hexdigest()
