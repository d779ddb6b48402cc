"""The HTTP API's routes. A route's name is its operation: in key checks, metrics, logs and OpenAPI."""

import asyncio
import io
import time
from collections.abc import Callable
from contextvars import copy_context
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from grpc import StatusCode
from PIL import Image
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import ValidationError
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException

from packshot.cluster.health import shard_health
from packshot.cluster.http_gate import HTTP_STATUS, Gate, Problem
from packshot.cluster.http_messages import (
    AddArguments,
    Arguments,
    File,
    ListArguments,
    PictureArguments,
    ProductPage,
    SearchAnswer,
    SearchArguments,
    UpdateArguments,
    check_once,
    complaint_about,
    describe_json,
    describe_upload,
    read_upload,
)
from packshot.proto.calls import Call, calling
from packshot.proto.errors import InvalidArgumentError, PackshotError, ShardUnavailableError
from packshot.proto.requests import NewImage, SearchOptions
from packshot.proto.results import CatalogStats, Product
from packshot.proto.serving import Refusal
from packshot.vision.decode import Photo
from packshot.vision.resize import fit

if TYPE_CHECKING:
    from packshot.cluster.front import Front


CALL_SECONDS = 120  # as the Python client's default
PREVIEW_SIDE = 1280  # px

_WEB = Path(__file__).with_name("web")
_WEB_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class _AnyText(PathConvertor):
    regex = "(?s:.+)"  # the usual one would take "a\n" for "a"


register_url_convertor("text", _AnyText())
_PRODUCT = "/v1/products/{product_id:text}"


class _Jpeg(Response):
    media_type = "image/jpeg"


def _front(request: Request) -> Front:
    front: Front = request.app.state.front
    return front


async def _name_operation(request: Request) -> None:
    request.scope["entry"].operation = request.scope["route"].name


async def _check_key(request: Request) -> None:
    """Before any of the body is read: no route lets FastAPI read it."""
    advice = 'send the header "Authorization: Bearer KEY"'
    _front(request).access.check(request.scope["route"].name, request.headers, advice)


_open = APIRouter()
_keyed = APIRouter(dependencies=[Depends(_check_key), Depends(HTTPBearer(auto_error=False))])


@_keyed.post("/v1/search", openapi_extra=describe_upload(SearchArguments))
async def search(request: Request) -> SearchAnswer:
    """Say which product a photo shows, and where. "no_match" is an answer, not an error."""
    files, arguments = await read_upload(request, SearchArguments)
    photo = _only(files)
    result = await _work(request, _front(request).search, photo.content, SearchOptions(**dict(arguments)))
    return SearchAnswer(**vars(result), query=photo.name)


@_keyed.post("/v1/products", openapi_extra=describe_upload(AddArguments, several=True))
async def add(request: Request) -> Product:
    """Add images and metadata to a product, new or not."""
    files, given = await read_upload(request, AddArguments)
    if given.box and len(files) > 1:
        raise InvalidArgumentError("a box belongs to one image: add the images one at a time")
    images = [NewImage(file.content, box=given.box) for file in files]
    front = _front(request)
    return await _work(request, front.add, given.product_id, images, given.metadata, given.replace)


@_keyed.get("/v1/products", name="list")
async def list_products(request: Request, given: Annotated[ListArguments, Query()]) -> ProductPage:
    """One page of products, in the order of their ids."""
    check_once(name for name, _ in request.query_params.multi_items())
    listing = _front(request).coordinator.list
    products = await _work(request, listing, given.after or None, given.limit, given.filter)
    last = products[-1].product_id if len(products) == given.limit else None
    more = [] if last is None else await _work(request, listing, last, 1, given.filter)
    return ProductPage(products, last if more else None)


@_keyed.get(_PRODUCT)
async def get(request: Request, product_id: str) -> Product:
    """A product's metadata and images."""
    return await _work(request, _front(request).coordinator.get, product_id) or _no_product(product_id)


@_keyed.patch(_PRODUCT, openapi_extra=describe_json(UpdateArguments))
async def update(request: Request, product_id: str, _: Annotated[Arguments, Query()]) -> Product:
    """Change a product's metadata."""
    given = UpdateArguments.model_validate_json(await request.body())
    change = _front(request).coordinator.update
    return await _work(request, change, product_id, given.metadata, given.replace) or _no_product(product_id)


@_keyed.delete(_PRODUCT, status_code=204)
async def delete(request: Request, product_id: str, _: Annotated[Arguments, Query()]) -> None:
    """Remove a product with its images."""
    if not await _work(request, _front(request).coordinator.delete, product_id):
        _no_product(product_id)


@_keyed.get("/v1/picture", response_class=_Jpeg)
async def picture(request: Request, given: Annotated[PictureArguments, Query()]) -> Response:
    """The catalog's copy of one of a product's images."""
    jpeg = await _work(request, _front(request).coordinator.picture, given.product_id, given.image_id)
    return _Jpeg(jpeg or _not_found(f"the product {given.product_id!r} has no image {given.image_id!r}"))


@_keyed.post("/v1/preview", response_class=_Jpeg, openapi_extra=describe_upload(Arguments))
async def preview(request: Request) -> Response:
    """A photo as the search sees it, as a small JPEG. The header X-Photo-Size is its full WIDTHxHEIGHT."""
    files, _ = await read_upload(request, Arguments)
    return await _work(request, _front(request).searches.turn()(_preview), _only(files).content)


@_keyed.get("/v1/stats")
async def stats(request: Request) -> CatalogStats:
    """The catalog's size."""
    return await _work(request, _front(request).coordinator.stats)


# Probes do not use the workers, so that they answer while all of those are busy.


@_keyed.get("/metrics", response_class=Response)
def metrics(request: Request) -> Response:
    """For Prometheus."""
    return Response(generate_latest(_front(request).metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@_open.get("/healthz")
async def health() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@_open.get("/readyz")
def ready(request: Request) -> dict[str, str]:
    """Every shard has a replica that answers; otherwise the status is 503."""
    shards = shard_health(_front(request).coordinator.shards)
    if missing := [str(place) for place, shard in enumerate(shards) if not any(shard.replicas)]:
        raise ShardUnavailableError(f"shard {', '.join(missing)} has no replica that answers")
    return {"status": "ready"}


@_open.get("/openapi.json", include_in_schema=False)
async def openapi(request: Request) -> Any:
    return request.app.openapi()


@_open.get("/", include_in_schema=False)
@_open.get("/web/{name}", include_in_schema=False)
async def page(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    content, kind = request.app.state.web.get(name) or _not_found("there is no such file")
    return Response(content, media_type=kind)


def make_app(front: Front) -> FastAPI:
    app = FastAPI(
        title="Packshot",
        version=version("packshot"),
        openapi_url=None,  # and so no documentation pages, which would load scripts from a CDN
        redirect_slashes=False,
        dependencies=[Depends(_name_operation)],
        responses={"default": {"model": Problem, "description": "An error"}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((HTTPException, RequestValidationError, ValidationError), _reword),
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.front = front
    app.state.web = {
        file.name: (file.read_bytes(), kind)
        for suffix, kind in _WEB_TYPES.items()
        for file in _WEB.glob(f"*{suffix}")
    }
    app.include_router(_keyed)
    app.include_router(_open)
    app.add_middleware(Gate, front.access, front.metrics)
    return app


async def _work[Result](request: Request, function: Callable[..., Result], *arguments: Any) -> Result:
    """On a worker thread, under a deadline that starts in the queue."""
    call = Call(time.monotonic() + CALL_SECONDS)

    def run() -> Result:
        with calling(call):
            call.remaining()
            return function(*arguments)

    return await asyncio.wrap_future(_front(request).workers.submit(copy_context().run, run))


def _preview(content: bytes) -> Response:
    photo, jpeg = Photo(content), io.BytesIO()
    side = min(PREVIEW_SIDE, max(photo.size))
    Image.fromarray(fit(photo.pixels(side), side)).save(jpeg, "JPEG", quality=88)
    return _Jpeg(jpeg.getvalue(), headers={"x-photo-size": "{}x{}".format(*photo.size)})


def _only(files: list[File]) -> File:
    if len(files) > 1:
        raise InvalidArgumentError(f"send one photo a request, not {len(files)}")
    return files[0]


def _no_product(product_id: str) -> NoReturn:
    _not_found(f"there is no product {product_id!r}")


def _not_found(message: str) -> NoReturn:
    raise Refusal(PackshotError(message), StatusCode.NOT_FOUND)


async def _reword(request: Request, error: HTTPException | RequestValidationError | ValidationError) -> Any:
    """The framework's errors as ours, for the gate to answer."""
    if not isinstance(error, HTTPException):
        raise complaint_about(error)
    codes = {status: code for code, status in HTTP_STATUS.items()}
    raise Refusal(InvalidArgumentError(f"{error.detail} (see /openapi.json)"), codes.get(error.status_code))
