"""Downloads for `fetching`. They share one event loop, where a deadline can cut off a request anywhere."""

import asyncio
import atexit
import os
import re
import threading
from collections.abc import AsyncIterable
from functools import cache
from http.client import responses
from pathlib import Path
from typing import Any

import aiohttp
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import GCSStore, S3Store
from yarl import URL

from packshot.proto.errors import ImageError
from packshot.proto.fetching import WEB_SCHEMES, check_size, scheme_of

_PAUSES = (0.5, 2.0)  # seconds before the second and the third attempt
_TRANSIENT = (408, 429, 500, 502, 503, 504)
_HEADERS = {"User-Agent": "packshot", "Accept": "image/*, */*;q=0.5"}
_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)", re.IGNORECASE)
_STORE_HINT = "see the credentials for object stores in docs/loading.md"

_starting = threading.Lock()


class _TransientError(ImageError):
    """Another attempt may succeed."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


def download(location: str, seconds: float, max_bytes: int) -> bytes:
    with _starting:
        loop = _loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(_with_retries(location, seconds, max_bytes), loop).result()


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, because its thread does not survive a fork."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="packshot-downloads", daemon=True).start()
    return loop


async def _with_retries(location: str, seconds: float, max_bytes: int) -> bytes:
    attempt = _from_web if scheme_of(location) in WEB_SCHEMES else _from_store
    loop = asyncio.get_running_loop()
    deadline, pauses = loop.time() + seconds, list(_PAUSES)
    try:
        async with asyncio.timeout_at(deadline):
            while True:
                try:
                    return await attempt(location, max_bytes)
                except _TransientError as error:
                    if not pauses or loop.time() + max(pauses[0], error.retry_after) >= deadline:
                        raise ImageError(str(error)) from None
                    await asyncio.sleep(max(pauses.pop(0), error.retry_after))
    except TimeoutError:
        raise ImageError(
            f"the download timed out after {seconds:g} s; PACKSHOT_FETCH_SECONDS raises the limit"
        ) from None


async def _collect(chunks: AsyncIterable[Any], max_bytes: int) -> bytes:
    """The limit applies after decompression, and whatever length the server announced."""
    content = bytearray()
    async for chunk in chunks:
        content += memoryview(chunk)
        check_size(len(content), max_bytes)
    if _PAGE.match(content):
        raise ImageError("not an image: the server sent an HTML page")
    return bytes(content)


def _status_error(status: int, retry_after: str = "") -> ImageError:
    cause = f"the server answered HTTP {status} {responses.get(status, '')}".strip()
    if status in _TRANSIENT:
        return _TransientError(cause, float(retry_after) if retry_after.isdecimal() else 0)
    return ImageError(cause)


@cache
def _session(loop: asyncio.AbstractEventLoop) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),  # the callers' threads are the limit
        headers=_HEADERS,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        requote_redirect_url=False,
        trust_env=True,  # the user's proxy
    )
    process = os.getpid()

    @atexit.register
    def close() -> None:
        if os.getpid() == process:
            asyncio.run_coroutine_threadsafe(session.close(), loop).result()

    return session


async def _from_web(location: str, max_bytes: int) -> bytes:
    """aiohttp's messages quote the URL, so neither they nor its exceptions are passed on."""
    try:
        # A URL that needs no escaping is sent as written, since a signature may cover its spelling.
        url = URL(location, encoded=bool(re.fullmatch(r"https?://[!-~]+", location)))
        async with _session(asyncio.get_running_loop()).get(url) as response:
            if response.status != 200:
                raise _status_error(response.status, response.headers.get("Retry-After", ""))
            check_size(response.content_length or 0, max_bytes)
            return await _collect(response.content.iter_any(), max_bytes)
    except aiohttp.TooManyRedirects:
        raise ImageError("the server redirects too many times") from None
    except aiohttp.RedirectClientError:
        raise ImageError("the server redirects to something that is not an http(s) URL") from None
    except aiohttp.ClientConnectorCertificateError as error:
        raise ImageError(f"the certificate of {error.host} is refused: {error.certificate_error}") from None
    except aiohttp.ClientSSLError as error:
        raise ImageError(f"cannot make a TLS connection to {error.host}") from None
    except aiohttp.ClientConnectorError as error:
        number = error.errno or 0  # negative when the name was not found
        reason = os.strerror(number) if number > 0 else error.strerror or "no address answers"
        raise _TransientError(f"cannot connect to {error.host}: {reason}") from None
    except aiohttp.ClientConnectionError, aiohttp.ClientPayloadError:
        raise _TransientError("the download broke off before its end") from None
    except ValueError:
        raise ImageError("not a valid URL") from None
    except aiohttp.ClientError:
        raise ImageError("the answer of the server or proxy is not usable HTTP") from None


def _signs_requests(scheme: str) -> bool:
    """Asked to sign without keys, the library would look for some at a cloud metadata address."""
    given = os.environ.get
    if given("PACKSHOT_CLOUD_CREDENTIALS") == "1":
        return True
    if scheme == "s3":
        return bool(given("AWS_ACCESS_KEY_ID") and given("AWS_SECRET_ACCESS_KEY"))
    login = Path(given("HOME", "/"), ".config/gcloud/application_default_credentials.json")
    return bool(given("GOOGLE_APPLICATION_CREDENTIALS")) or (bool(given("HOME")) and login.is_file())


@cache
def _store(scheme: str, bucket: str) -> S3Store | GCSStore:
    """Keys, region and endpoint come from the environment. The retries and the deadline are ours."""
    return (S3Store if scheme == "s3" else GCSStore)(
        bucket,
        skip_signature=not _signs_requests(scheme),
        client_options={"allow_http": True, "timeout": "1 day"},  # http only if the user's endpoint says so
        retry_config={"max_retries": 0},
    )


async def _from_store(location: str, max_bytes: int) -> bytes:
    scheme = scheme_of(location)
    bucket, _, key = location.partition("://")[2].partition("/")
    if not (key and re.fullmatch(r"[\w.-]+", bucket, re.ASCII)):
        raise ImageError(f"not a valid URI: write {scheme}://bucket/key")
    try:
        store = _store(scheme, bucket)
    except BaseError, OSError, ValueError:  # the message may quote a key
        raise ImageError(f"the settings for {scheme}:// cannot be used; {_STORE_HINT}") from None
    try:
        result = await store.get_async(key)
        check_size(result.meta["size"], max_bytes)
        return await _collect(result.stream(min_chunk_size=1 << 16), max_bytes)
    except FileNotFoundError:
        raise ImageError("the object store has no such object or bucket (HTTP 404)") from None
    except PermissionDeniedError, UnauthenticatedError:
        keys = "with these credentials" if _signs_requests(scheme) else "without credentials"
        raise ImageError(f"the object store refuses access {keys}; {_STORE_HINT}") from None
    except (BaseError, OSError, ValueError) as error:
        raise _store_error(str(error)) from None


def _store_error(message: str) -> ImageError:
    """obstore has one exception for all the rest, whose text may quote the answer and the keys in it."""
    if "redirect without LOCATION" in message:
        return ImageError("the bucket is in another region: set AWS_REGION")
    if status := re.search(r"status code: (\d{3})", message):
        return _status_error(int(status[1]))
    if "HTTP error" in message:
        return _TransientError("cannot reach the object store, or the download broke off")
    return ImageError("the object store cannot serve this key")
