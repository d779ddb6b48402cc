"""What HTTP requests and answers hold. The service checks the values; here they are only read."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi.exceptions import RequestValidationError
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Json,
    ValidationError,
    WithJsonSchema,
    computed_field,
)
from starlette.datastructures import UploadFile
from starlette.requests import Request

from packshot.proto.errors import InvalidArgumentError
from packshot.proto.filters import Filter, read_filter
from packshot.proto.requests import MAX_METADATA_BYTES, Kernel, Method, SearchOptions
from packshot.proto.results import Box, Candidate, Metadata, Product, SearchResult

MAX_IMAGES = 100  # in one request

_BoxText = Annotated[
    Box | None,
    BeforeValidator(
        lambda text: text.strip("[]").replace(",", " ").split() if isinstance(text, str) else text
    ),
    WithJsonSchema({"type": "string", "examples": ["40,60,300,420"]}),
]
_AS_JSON = WithJsonSchema({"type": "string", "contentMediaType": "application/json"})
_JsonText = Annotated[Json[dict[str, Any]], _AS_JSON]
_FilterText = Annotated[Filter, BeforeValidator(read_filter), _AS_JSON]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class SearchArguments(Arguments):
    top: int = SearchOptions.top
    """How many candidates to return."""
    method: Method = SearchOptions.method
    all_objects: bool = False
    """Also list every recognised instance, in `objects`."""
    region: _BoxText = None
    """Search only this box: x1,y1,x2,y2."""
    filter: _FilterText | None = None
    """Search only the products whose metadata pass this filter."""
    partial: bool = False
    """Accept an answer without the shards that are down."""
    verify: bool = SearchOptions.verify
    """For the method "regional", like `kernel`, `regions` and `theta`."""
    kernel: Kernel = SearchOptions.kernel
    regions: int = SearchOptions.regions
    theta: float = SearchOptions.theta


class AddArguments(Arguments):
    product_id: str
    metadata: _JsonText = Field(default_factory=dict)
    """A JSON object."""
    box: _BoxText = None
    """Index only this part of a single image: x1,y1,x2,y2."""
    replace: bool = False
    """First drop the images and metadata that the product had."""


class UpdateArguments(Arguments):
    metadata: Metadata
    replace: bool = False
    """Drop the fields that `metadata` does not name."""


class ListArguments(Arguments):
    after: str = ""
    """The `next` of the page before."""
    limit: int = 100
    filter: _FilterText | None = None
    """List only the products whose metadata pass this filter."""


class PictureArguments(Arguments):
    product_id: str
    image_id: str


@dataclass(frozen=True)
class SearchAnswer(SearchResult):
    """Coordinates are pixels of the photo as a viewer displays it, at full size."""

    query: str = ""  # the uploaded file's name

    @computed_field  # type: ignore[prop-decorator]
    @property
    def best(self) -> Candidate | None:
        """The recognised product; null unless the status is "match"."""
        return super().best


@dataclass(frozen=True)
class ProductPage:
    """`next` is the `after` of the following page, and null on the last."""

    products: list[Product]
    next: str | None


@dataclass(frozen=True)
class File:
    name: str
    content: bytes


async def read_upload[Wanted: Arguments](request: Request, wanted: type[Wanted]) -> tuple[list[File], Wanted]:
    """The images are a form's `image` files, or else the body. Arguments come from the query and the form."""
    files: list[File] = []
    given: list[tuple[str, str | bytes]] = list(request.query_params.multi_items())
    if request.headers.get("content-type", "").startswith("multipart/form-data"):
        async with request.form(max_files=MAX_IMAGES, max_part_size=MAX_METADATA_BYTES) as form:
            for name, value in form.multi_items():
                if not isinstance(value, UploadFile):
                    given.append((name, value))
                elif name == "image":
                    files.append(File(value.filename or "", await value.read()))
                else:
                    given.append((name, await value.read()))
    elif body := await request.body():  # whatever its type: curl calls any body a form
        files.append(File("", body))
    if not files or any(name == "image" for name, _ in given):
        raise InvalidArgumentError(
            "upload the image as the form's file `image` (curl -F image=@photo.jpg) or as the body: "
            "not under another name, and not as a path or URL"
        )
    check_once(name for name, _ in given)
    return files, wanted.model_validate(dict(given))


def check_once(names: Iterable[str]) -> None:
    """The framework would keep the last, and so drop one of two filters."""
    for name, times in Counter(names).most_common(1):
        if times > 1:
            raise InvalidArgumentError(f"{name} is given more than once")


def complaint_about(error: ValidationError | RequestValidationError) -> InvalidArgumentError:
    """For pydantic's errors and FastAPI's, which list their causes alike."""
    causes = []
    for each in error.errors():
        where = ".".join(str(part) for part in each["loc"] if part != "query") or "the body"
        cause = "unknown argument" if each["type"] == "extra_forbidden" else each["msg"]
        causes.append(f"{where}: {cause.removeprefix('Value error, ')}")
    return InvalidArgumentError("; ".join(causes))


def describe_upload(wanted: type[Arguments], several: bool = False) -> dict[str, Any]:
    """The OpenAPI of a route that calls `read_upload`."""
    fields = wanted.model_json_schema()
    file = {"type": "string", "format": "binary"}
    form = {
        "type": "object",
        "properties": {"image": {"type": "array", "items": file} if several else file} | fields["properties"],
        "required": ["image"],
    }
    return {
        "parameters": [
            {"name": name, "in": "query", "schema": schema} for name, schema in fields["properties"].items()
        ],
        "requestBody": {
            "required": True,
            "description": "Each argument may be a field of the form or a parameter of the query.",
            "content": {"multipart/form-data": {"schema": form}, "image/*": {"schema": file}},
        },
    }


def describe_json(wanted: type[Arguments]) -> dict[str, Any]:
    content = {"application/json": {"schema": wanted.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}
