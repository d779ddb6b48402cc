"""The bytes of an image that is named by a path, an http(s) URL or an object-store URI."""

import math
import os
import re
import stat
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from packshot.proto.errors import ImageError, InvalidArgumentError

WEB_SCHEMES = ("http", "https")
STORE_SCHEMES = ("s3", "gs")

_SECONDS = 30  # for one image, with all its retries
_MEGABYTES = 200  # an uncompressed TIFF of 50 megapixels passes

_DOWNLOADS = 16  # at once
_AHEAD = 256  # images that may wait behind a slow one,
_AHEAD_BYTES = 256 << 20  # as long as they take no more than this

# Query parameters that sign a URL or hold a key: S3, CloudFront, Google Cloud, Azure and the usual names.
_SECRET_PARAMETER = re.compile(
    r"x-(amz|goog)-.*|.*(signature|token|secret|password|credential|accesskeyid|accessid|api[-_]?key)"
    r"|sig|auth|hmac|expires|policy|key-pair-id",
    re.IGNORECASE,
)


def read_location(location: str) -> bytes:
    """Safe across threads. An ImageError names the cause, and never repeats the location."""
    max_bytes = int(_setting("PACKSHOT_FETCH_MEGABYTES", _MEGABYTES) * 1e6)
    if not is_remote(location):
        return _read_file(location, max_bytes)
    check_scheme(location)
    from packshot.proto.downloads import download  # its libraries are slow to import

    return download(location, _setting("PACKSHOT_FETCH_SECONDS", _SECONDS), max_bytes)


def read_locations(locations: Iterable[str]) -> Iterator[bytes | ImageError]:
    """In order. Downloads run ahead in parallel; a file is read at its turn, which needs no thread."""
    waiting: deque[str | Future[bytes | ImageError]] = deque()
    downloads = threading.BoundedSemaphore(2 * _DOWNLOADS)  # running or queued

    def take() -> bytes | ImageError:
        first = waiting.popleft()
        return _content_or_error(first) if isinstance(first, str) else first.result()

    def full() -> bool:
        arrived = (each.result() for each in waiting if isinstance(each, Future) and each.done())
        held = sum(len(each) for each in arrived if isinstance(each, bytes))
        return len(waiting) >= _AHEAD or held >= _AHEAD_BYTES

    pool = ThreadPoolExecutor(_DOWNLOADS, "packshot-fetch")
    try:
        for location in locations:
            if is_remote(location):
                downloads.acquire()
                waiting.append(download := pool.submit(_content_or_error, location))
                download.add_done_callback(lambda _: downloads.release())
            else:
                waiting.append(location)
            while waiting and (isinstance(waiting[0], str) or waiting[0].done() or full()):
                yield take()
        while waiting:
            yield take()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def check_limits() -> None:
    """Raises InvalidArgumentError if a variable is wrong, which is no fault of any one row."""
    _setting("PACKSHOT_FETCH_MEGABYTES", _MEGABYTES)
    _setting("PACKSHOT_FETCH_SECONDS", _SECONDS)


def scheme_of(location: str) -> str:
    """In lower case; empty for a path."""
    match = re.match(r"([a-zA-Z][a-zA-Z0-9+.-]+)://", location)
    return match[1].lower() if match else ""


def is_remote(location: str) -> bool:
    return bool(scheme_of(location))


def check_scheme(location: str) -> None:
    if (scheme := scheme_of(location)) not in (*WEB_SCHEMES, *STORE_SCHEMES):
        raise ImageError(f"{scheme}:// is not supported: use a path, http(s)://, s3:// or gs://")


def without_credentials(location: str) -> str:
    """For showing and storing. Other query parameters stay, because they may choose the picture."""
    if not is_remote(location):
        return location
    location = re.sub(r"^([^/]*//)[^/?#]*@", r"\1", location)
    if scheme_of(location) in STORE_SCHEMES:  # a key may contain "?"
        return location
    address, _, query = location.partition("?")
    kept = [part for part in query.split("&") if not _SECRET_PARAMETER.fullmatch(part.partition("=")[0])]
    return f"{address}?{'&'.join(kept)}" if any(kept) else address


def check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise ImageError(f"larger than {max_bytes / 1e6:g} MB; PACKSHOT_FETCH_MEGABYTES raises the limit")


def _content_or_error(location: str) -> bytes | ImageError:
    try:
        return read_location(location)
    except ImageError as error:
        return error


def _read_file(path: str, max_bytes: int) -> bytes:
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib reads "" as ".")
        if not stat.S_ISREG(status.st_mode):  # a pipe or a device may never end
            raise ImageError("not an image: it is a folder or a special file")
        check_size(status.st_size, max_bytes)
        with open(path, "rb") as file:  # noqa: PTH123
            return file.read(status.st_size)
    except (OSError, ValueError) as error:  # ValueError: a NUL in the path
        raise ImageError(f"cannot read the file: {getattr(error, 'strerror', error)}") from error


def _setting(variable: str, default: float) -> float:
    text = os.environ.get(variable) or str(default)
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise InvalidArgumentError(f"{variable} must be a number above 0, not {text!r}")
