"""Checking and rebuilding a catalog's folder. Neither needs a `Client`, which a damaged one refuses."""

from pathlib import Path

from packshot.client.images import PathLike
from packshot.client.interrupts import interruptible
from packshot.client.local import announce_compilation
from packshot.client.progress import Progress, advancing
from packshot.proto.requests import CatalogOptions
from packshot.proto.results import CheckReport


@interruptible
def check(folder: PathLike) -> CheckReport:
    """List the damage in a folder. This changes nothing, and the catalog may be in use."""
    from packshot.cluster.inspection import check_folder

    return check_folder(Path(folder).expanduser().resolve())


@interruptible
def reindex(
    folder: PathLike,
    *,
    preset: str | None = None,
    model: str | None = None,
    vocabulary: PathLike | None = None,
    progress: Progress = False,
) -> int:
    """Build the catalog again from its stored pictures, and switch over at once. Returns how many images.

    What is not named stays as it is. The catalog may be in use.
    """
    from packshot.cluster.reindexing import reindex_folder

    announce_compilation()
    options = CatalogOptions(None, preset, model, None if vocabulary is None else Path(vocabulary))
    path = Path(folder).expanduser().resolve()
    return reindex_folder(path, options, lambda total: advancing(progress, total))
