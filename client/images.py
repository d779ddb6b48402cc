"""Every way to pass a picture, turned into what a service takes."""

# ruff: noqa: PTH100, PTH116, PTH123  (for each row of a manifest, pathlib costs as much as hashing the image)

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

from packshot.proto.errors import ImageError, InvalidArgumentError
from packshot.proto.requests import MAX_FILE_BYTES, ImageData

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from PIL import Image

type PathLike = str | os.PathLike[str]
type ImageLike = PathLike | bytes | bytearray | memoryview | IO[bytes] | Image.Image | NDArray[np.uint8]

_PART = 1 << 20  # bytes


def read_image(image: ImageLike) -> ImageData:
    """A file stays encoded, so that the service can decode it at the size it needs."""
    if isinstance(image, str | os.PathLike):
        with _reading(), open(image, "rb") as file:
            return _content(file)
    if isinstance(image, bytes | bytearray | memoryview):
        _check_length(len(image))
        return bytes(image)
    if hasattr(image, "read"):
        with _reading():
            return _content(image)

    import numpy as np
    from PIL import Image

    from packshot.vision import decode

    if isinstance(image, Image.Image):
        return decode.pil_pixels(image)
    if isinstance(image, np.ndarray):
        return decode.array_pixels(image)
    raise InvalidArgumentError(
        f"an image is a path, bytes, a binary file, a PIL image or an RGB array, not {type(image).__name__}"
    )


def full_path(path: PathLike) -> str:
    """One name for a file, from whichever folder it is named: the catalog knows its images by it."""
    text = os.fspath(path)
    if ".." in text.split("/") and "\0" not in text:  # what ".." means depends on links
        return os.path.realpath(text)
    return os.path.abspath(text)


def check_image_file(path: PathLike) -> None:
    """Raise ImageError unless the file begins like a picture. Only its first bytes are read."""
    from packshot.vision.decode import image_format

    with _reading():
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ImageError("not an image: it is a folder or a special file")
        with open(path, "rb", buffering=0) as file:
            image_format(file.read(64))


@contextmanager
def naming(image: ImageLike) -> Iterator[None]:
    """Put the file's name, if there is one, into an ImageError."""
    try:
        yield
    except ImageError as error:
        if isinstance(image, str | os.PathLike):
            raise ImageError(f"{os.fspath(image)}: {error}") from error
        raise


def _content(file: Any) -> bytes:
    """In parts, since a pipe has no size and may have no end."""
    parts, length = [], 0
    while isinstance(part := file.read(_PART), bytes) and part:
        _check_length(length := length + len(part))
        parts.append(part)
    if not isinstance(part, bytes):
        raise InvalidArgumentError("an image file must be opened in binary mode ('rb')")
    return b"".join(parts)


def _check_length(length: int) -> None:
    if length > MAX_FILE_BYTES:
        raise ImageError(f"the file is too large: it is over the limit of {MAX_FILE_BYTES >> 20} MB")


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except InvalidArgumentError:
        raise
    except UnicodeDecodeError as error:
        raise InvalidArgumentError("an image file must be opened in binary mode ('rb')") from error
    except OSError as error:
        raise ImageError(f"cannot read the file: {error.strerror or error}") from error
    except ValueError as error:  # a closed file, or a NUL in a path
        raise ImageError(f"cannot read the file: {error}") from error
