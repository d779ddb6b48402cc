"""How a catalog knows an image: by its content, and by where it came from."""

import hashlib

from packshot.proto.requests import NewImage
from packshot.proto.results import Box


def image_id(image: NewImage) -> str:
    """The same content and box give the same id, so adding an image twice stores it once."""
    box = image.box and [float(edge) for edge in image.box]
    part = ("relative", box) if box and image.relative_box else box
    digest = hashlib.sha256(repr((part, getattr(image.data, "shape", None))).encode())
    digest.update(image.data if isinstance(image.data, bytes) else image.data.tobytes())
    return digest.hexdigest()[:16]


def boxed_source(source: str, box: Box | None) -> str:
    """A file that changed takes the place of its old self; each of its boxes is a source of its own."""
    return f"{source}#{','.join(f'{edge:g}' for edge in box)}" if source and box else source


def valid_text(text: str) -> str:
    """Protobuf takes Unicode only, and a file's name may hold other bytes: those are spelled out."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
