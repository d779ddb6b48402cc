"""Files and folders whose names outlive a power cut, and drafts that a crash does not leave for ever."""

import fcntl
import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def sync_folder(path: Path) -> None:
    """A new name is on disk only after this."""
    with _opened(path) as folder:
        os.fsync(folder)


def make_folder(path: Path) -> None:
    """With its parents, unless it exists."""
    new = [each for each in (path, *path.parents) if not each.exists()]
    path.mkdir(parents=True, exist_ok=True)
    for each in new:
        sync_folder(each.parent)


@contextmanager
def locked(folder: Path, operation: int) -> Iterator[None]:
    """`operation` is that of flock. The system drops the lock when its holder dies."""
    with _opened(folder) as descriptor:
        fcntl.flock(descriptor, operation)
        try:
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough if a forked worker shares it


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A hidden folder in which to make `path`. It goes at the end, as do those that killed processes left."""
    prefix = f".{path.name:.60}.draft-"
    for other in path.parent.glob(glob.escape(prefix) + "[0-9a-f]" * 32):
        with suppress(OSError), locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
            if any(other.iterdir()):  # an empty one may be about to be locked
                shutil.rmtree(other)
    scratch = path.with_name(prefix + uuid.uuid4().hex)
    try:
        scratch.mkdir()
        with locked(scratch, fcntl.LOCK_EX):
            yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
