"""Random histories of a whole catalog against a plain dictionary."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from packshot.client import Client, check, reindex
from packshot.shards import merge_policy, segment

from .support import IDS, after, assert_searchable, contents, id_of, new_catalog, perform, picture

SEEDS = st.integers(0, 5)
VALUES = st.booleans() | st.integers() | st.text(max_size=3) | st.lists(st.floats(-9, 9), max_size=2)


class History(RuleBasedStateMachine):
    @initialize(shards=st.integers(1, 3))
    def create(self, shards):
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name, "catalog")
        self.shop, self.state = new_catalog(self.folder, shards), {}
        self.write("add", IDS[0], [0], {}, False)

    @rule(
        name=st.sampled_from(["add", "add", "update", "delete"]),
        product_id=st.sampled_from(IDS[:5]),
        seeds=st.lists(SEEDS, min_size=1, max_size=3),
        metadata=st.dictionaries(st.sampled_from("abé"), VALUES),
        replacing=st.booleans(),
    )
    def write(self, name, product_id, seeds, metadata, replacing):
        write = name, product_id, seeds, metadata, replacing
        assert bool(perform(self.shop, write)) == (name == "add" or product_id in self.state)
        self.state = after(self.state, write)

    @rule(product_ids=st.lists(st.sampled_from(IDS[:5]), min_size=3, max_size=5), seed=SEEDS)
    def write_enough_for_a_merge(self, product_ids, seed):
        for product_id in product_ids:
            self.write("add", product_id, [seed], {}, False)

    @rule(rebuild=st.booleans())
    def reopen(self, rebuild):
        self.shop.close()  # which finishes the merges
        if rebuild:
            reindex(self.folder)
        assert not check(self.folder).faults
        self.shop = Client.open(self.folder)
        assert self.shop.stats().segments <= merge_policy.MAX_SEGMENTS * self.shop.stats().shards

    @rule(seed=SEEDS, method=st.sampled_from(["regional", "sparcl"]))
    def search(self, seed, method):
        assert_searchable(self.shop, self.state, seed)
        result = self.shop.search(
            picture(seed), 9, method=method, **({"regions": 0} if method == "regional" else {})
        )
        holders = {name for name, (_, images) in self.state.items() if id_of(seed) in images}
        assert holders <= {each.product_id for each in result.candidates}
        for each in result.candidates:
            metadata, images = self.state[each.product_id]
            assert each.metadata == metadata and each.image_id in images

    @invariant()
    def holds_what_the_dictionary_does(self):
        assert contents(self.shop) == self.state
        stats = self.shop.stats()
        assert (stats.products, stats.images) == (
            len(self.state),
            sum(len(p[1]) for p in self.state.values()),
        )

    def teardown(self):
        if hasattr(self, "shop"):
            self.shop.close()
            self.scratch.cleanup()


@pytest.mark.parametrize("histories", [5, pytest.param(150, marks=pytest.mark.long)])
def test_random_histories(histories, monkeypatch, caplog):
    monkeypatch.setattr(segment, "PART_BITS", 10)
    monkeypatch.setattr(merge_policy, "MAX_SEGMENTS", 2)
    chosen = settings(
        max_examples=histories,
        stateful_step_count=25,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(History, settings=chosen)
    assert "Merging" not in caplog.text
