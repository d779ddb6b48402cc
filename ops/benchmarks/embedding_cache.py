"""Keeps embeddings on disk by the hash of the pixels, so that accuracy runs need not repeat them."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray
from sets import CACHE

from packshot.vision.model import Model
from packshot.vision.resize import Pixels

_embed = Model.embed


@contextmanager
def cached_embeddings() -> Iterator[None]:
    """No time that is taken in here means anything."""
    with patch.object(Model, "embed", _cached_embed):
        yield


def _cached_embed(model: Model, pictures: Sequence[Pixels]) -> NDArray[np.float32]:
    CACHE.mkdir(parents=True, exist_ok=True)
    rows = []
    with closing(sqlite3.connect(CACHE / "embeddings.sqlite", timeout=60, isolation_level=None)) as store:
        store.execute("create table if not exists embeddings (key primary key, value)")
        for picture in pictures:
            key = hashlib.sha256(
                repr((model.identity.name, picture.shape)).encode() + picture.tobytes()
            ).digest()
            [value] = store.execute("select value from embeddings where key = ?", [key]).fetchone() or [None]
            if value is None:
                value = _embed(model, [picture]).tobytes()
                store.execute("insert or replace into embeddings values (?, ?)", [key, value])
            rows.append(np.frombuffer(value, np.float32))
    return np.stack(rows)
