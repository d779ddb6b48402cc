"""Dataclasses come back from the wire as they were, and what a stranger sends is checked."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from packshot.proto import public
from packshot.proto.backup_file import framed, records_in
from packshot.proto.errors import BackupError, InvalidArgumentError
from packshot.proto.requests import SearchOptions
from packshot.proto.results import Candidate, SearchResult
from packshot.proto.v1 import catalog_pb2
from packshot.shards.link import METHODS

SEARCH = public.METHODS["search"]


def test_a_result_survives_with_its_types_and_absent_fields():
    metadata = {"ean": 2**63 + 1, "price": 2.0, "tags": ["é", None], "nested": {"b": 1, "a": True}}
    located = Candidate("a", "1", 0.1, 0.5, (0.0, 0.0, 0.0, 0.0), ((0.0, 1.0),) * 4, metadata)
    unlocated = Candidate("b", "2", -1.0, 0.0, None, None, {})
    for ratio in (None, 0.0):
        result = SearchResult("match", [located, unlocated], {"total": 1.5}, [located], ratio, [0, 3])
        assert repr(SEARCH.result_of(SEARCH.response.dump([result]))[0]) == repr(result)


def test_options_that_another_language_leaves_out_get_their_defaults():
    request = catalog_pb2.SearchRequest(image={"file": b"x"})
    assert SEARCH.request.load(request.SerializeToString())[0] == [b"x", SearchOptions()]
    options = SearchOptions(top=1, verify=False, regions=0, region=(1.0, 2.0, 3.0, 4.0), method="regional")
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)[:, ::2]
    (image, same), _ = SEARCH.request.load(SEARCH.request.dump([pixels, options]))
    assert same == options and np.array_equal(image, pixels) and image.flags.writeable


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"image": {"file": b"x"}, "options": {"method": "guess"}},
        {"image": {"pixels": {"dtype": "|O", "shape": [1], "data": bytes(8)}}},
        {"image": {"pixels": {"dtype": "|u1", "shape": [9, 9, 3], "data": bytes(8)}}},
        {"image": {"pixels": {"dtype": "|u1", "shape": [-2, -4], "data": bytes(8)}}},
        {"image": {"pixels": {"dtype": "|u1", "shape": [0, 2**62, 2**62]}}},
    ],
)
def test_a_malformed_search_is_refused(fields):
    with pytest.raises(InvalidArgumentError):
        SEARCH.request.load(catalog_pb2.SearchRequest(**fields).SerializeToString())


@pytest.mark.parametrize("text", ["[1]", "{", "[" * 100_000])
def test_metadata_must_be_a_json_object(text):
    with pytest.raises(InvalidArgumentError):
        public.METHODS["add"].request.load(catalog_pb2.AddRequest(metadata=text).SerializeToString())


@given(st.sampled_from([*public.METHODS.values(), *METHODS.values()]), st.binary(max_size=40))
def test_any_bytes_give_values_or_a_clear_error(method, data):
    try:
        assert isinstance(method.request.load(data)[0], list)
    except InvalidArgumentError as error:
        assert str(error)


def test_no_damage_to_a_backups_frame_goes_unnoticed():
    records = [b"header", b"first", b"second"]
    whole = b"".join(framed(records))
    assert list(records_in(whole[i : i + 3] for i in range(0, len(whole), 3))) == records
    damaged = [whole[:end] for end in range(len(whole))] + [whole + b"x", whole[:30] + whole[43:]]
    damaged += [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(len(whole))]
    for content in damaged:
        with pytest.raises(BackupError):
            list(records_in([content]))
