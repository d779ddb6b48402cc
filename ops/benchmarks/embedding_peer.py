"""The neural peers: one embedding for each catalog image, in a flat faiss index."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import faiss
import numpy as np
from numpy.typing import NDArray

from packshot.cluster.records import product_picture
from packshot.proto.requests import Row
from packshot.vision.cutout import Cutout
from packshot.vision.decode import Photo
from packshot.vision.model import Model
from packshot.vision.model_files import identify
from packshot.vision.views import whole_and_middle

Vectors = NDArray[np.float32]
Ranking = list[tuple[str, float]]  # products with their scores, best first

EXPANSION = 5  # nearest images that are added to a query, which then searches again


class EmbeddingPeer:
    """Gets the same trimmed and padded catalog pictures as Packshot, and several ways to see a photo."""

    def __init__(self, model: str, catalog: Sequence[Row]) -> None:
        self._model = Model(identify(model))
        self._products = [row.product_id for row in catalog]
        pictures = (product_picture(Photo(Path(row.image).read_bytes()), row.box) for row in catalog)
        embeddings = np.concatenate([self._model.embed([picture]) for picture in pictures])
        self._centres = {"plain": np.zeros_like(embeddings[0]), "centred": embeddings.mean(axis=0)}
        self._indexes = {name: faiss.IndexFlatIP(embeddings.shape[1]) for name in self._centres}
        for name, index in self._indexes.items():
            index.add(_unit(embeddings - self._centres[name]))

    def rankings(self, path: Path, turned: bool, images: int) -> dict[str, Ranking]:
        """By setting, of the nearest `images`. `turned` adds the photo's middle at all four right angles."""
        pictures = whole_and_middle(Cutout(Photo(path.read_bytes())))
        whole, middle = self._model.embed(pictures)
        views = {"whole": [whole], "middle": [middle], "mean": [whole + middle], "either": [whole, middle]}
        if turned:
            others = [np.ascontiguousarray(np.rot90(pictures[1], turns)) for turns in (1, 2, 3)]
            views["turned"] = [whole, middle, *self._model.embed(others)]
        found = {}
        for (view, rows), (name, index) in product(views.items(), self._indexes.items()):
            query = _unit(_unit(np.array(rows)) - self._centres[name])
            found[f"{view}, {name}"] = self._search(index, query, images)
            neighbours = index.search_and_reconstruct(query, EXPANSION)[2].sum(axis=1)
            found[f"{view}, {name}, expanded"] = self._search(index, _unit(query + neighbours), images)
        return found

    def best(self, path: Path) -> str:
        """At its fastest: one pass, on the photo's middle."""
        middle = self._model.embed(whole_and_middle(Cutout(Photo(path.read_bytes())))[1:])
        return self._search(self._indexes["centred"], _unit(middle - self._centres["centred"]), 1)[0][0]

    def _search(self, index: faiss.Index, rows: Vectors, images: int) -> Ranking:
        scores, found = (array.ravel() for array in index.search(rows, min(images, index.ntotal)))
        best: dict[str, float] = {}
        for at in np.argsort(-scores):
            best.setdefault(self._products[found[at]], float(scores[at]))
        return list(best.items())


def _unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32)
