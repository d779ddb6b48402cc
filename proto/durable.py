"""Files and folders whose names outlive a power cut, and drafts that a crash does not leave for ever."""

import ctypes
import fcntl
import glob
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_SWAP = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS
_WORKING_FOLDER = -100  # AT_FDCWD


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


def exchange(one: Path, other: Path) -> None:
    """Two folders swap their names in one step, on disk when this returns. Python has no such call."""
    system, first, second = ctypes.CDLL(None, use_errno=True), os.fsencode(one), os.fsencode(other)
    if sys.platform == "darwin":
        failed = system.renamex_np(first, second, _SWAP)
    else:
        failed = system.renameat2(_WORKING_FOLDER, first, _WORKING_FOLDER, second, _SWAP)
    if failed:
        number = ctypes.get_errno()
        raise OSError(number, f"cannot exchange two folders there ({os.strerror(number)})")
    for folder in (one.parent, other.parent):
        sync_folder(folder)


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
    clear_scratch_beside(path)
    with ExitStack() as stack:
        while True:
            scratch = path.with_name(_scratch_prefix(path) + uuid.uuid4().hex)
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            scratch.mkdir()
            with suppress(FileNotFoundError):
                stack.enter_context(locked(scratch, fcntl.LOCK_EX))
            if scratch.exists():  # or else another process cleared it away before it was locked
                break
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)  # while locked, so that nobody joins in
        yield scratch


def clear_scratch_beside(path: Path) -> None:
    """Removes the folders that killed processes left. Those in use are locked, and stay."""
    for scratch in path.parent.glob(glob.escape(_scratch_prefix(path)) + "[0-9a-f]" * 32):
        with suppress(OSError), locked(scratch, fcntl.LOCK_EX | fcntl.LOCK_NB):
            sync_folder(path.parent)  # its owner may have died between a rename and this
            shutil.rmtree(scratch)


def _scratch_prefix(path: Path) -> str:
    return f".{path.name:.60}.draft-"


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
