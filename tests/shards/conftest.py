import numpy as np
import pytest

from packshot.shards import segment
from packshot.shards.local import LocalShard

from .reference import WORDS


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "shard"


@pytest.fixture
def shard(folder, caplog):
    with LocalShard.create(folder, WORDS, {}) as created:
        yield created
    assert not caplog.get_records("call"), "a background merge failed"


@pytest.fixture
def small_parts(monkeypatch):
    """Makes word lists straddle values, and merges take many steps, at the size of a test."""
    monkeypatch.setattr(segment, "PART_BITS", 8)
