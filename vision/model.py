"""The neural model: what a picture shows, as a vector. It is loaded on first use, once a process."""

import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import CatalogError
from packshot.vision.model_files import ModelIdentity, model_folder
from packshot.vision.resize import Pixels

if TYPE_CHECKING:
    from packshot.vision.network import Network

_networks: dict[ModelIdentity, Network] = {}
_loading = threading.Lock()


def _forget_networks() -> None:
    """A forked child has none of their threads."""
    global _loading
    _loading = threading.Lock()
    _networks.clear()


os.register_at_fork(after_in_child=_forget_networks)


class Model:
    """Safe across threads. A picture is padded with white to a square, or squashed; never cut."""

    def __init__(self, identity: ModelIdentity, pads: bool = True) -> None:
        self.identity = identity
        self.pads = pads

    def embed(self, pictures: Sequence[Pixels]) -> NDArray[np.float32]:
        """(n, d), of unit length, for one or more pictures. No row depends on the other pictures."""
        return self._network().embed([self._framed(picture)[0] for picture in pictures])

    def embed_regions(self, picture: Pixels, boxes: NDArray[np.float64]) -> NDArray[np.float32]:
        """Like `embed` of each box's crop (n, 4: x1, y1, x2, y2), but pooled from one pass."""
        framed, corner = self._framed(picture)
        return self._network().embed_regions(framed, boxes + corner * 2)

    def _framed(self, picture: Pixels) -> tuple[Pixels, tuple[int, int]]:
        """Also gives where the picture's corner lies."""
        if not self.pads:
            return picture, (0, 0)
        height, width, _ = picture.shape
        side = max(width, height)
        x, y = (side - width) // 2, (side - height) // 2
        square = np.full((side, side, 3), 255, np.uint8)
        square[y : y + height, x : x + width] = picture
        return square, (x, y)

    def _network(self) -> Network:
        with _loading:
            if self.identity not in _networks:
                _networks[self.identity] = _load(self.identity)
            return _networks[self.identity]


def _load(identity: ModelIdentity) -> Network:
    folder = model_folder(identity)
    try:
        from packshot.vision.network import Network

        network = Network(folder)
        network.embed([np.zeros((1, 1, 3), np.uint8)])  # a model that takes no pictures fails here
    except Exception as error:  # torch, transformers and safetensors raise all kinds
        cause = str(error).strip().partition("\n")[0]
        raise CatalogError(
            f"cannot load {identity.name!r} as a model of pictures: {type(error).__name__}: {cause}"
        ) from error
    return network
