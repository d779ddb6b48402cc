from collections import Counter

import pytest

from packshot.cluster.layout import first_layout, read_layout, write_layout
from packshot.proto.errors import ClusterError


@pytest.mark.parametrize(
    ("shards", "replicas", "machines"), [(3, 2, "abc"), (4, 2, "ab"), (1, 3, "abc"), (8, 3, "abcd")]
)
def test_replicas_lie_on_different_machines_and_share_them_evenly(shards, replicas, machines, tmp_path):
    layout = first_layout("auto", shards, machines).with_replicas(replicas, machines)
    assert all(len({seat.machine for seat in seats}) == replicas for seats in layout.seats)
    load = Counter(seat.machine for _, _, seat in layout.each_seat()).values()
    assert len(load) == len(machines) and max(load) - min(load) <= 2
    write_layout(tmp_path, layout)
    assert read_layout(tmp_path) == layout


def test_a_replacement_gets_a_higher_epoch_and_avoids_its_twin():
    layout = first_layout("auto", 1, "ab").with_replicas(2, "ab")
    moved = layout.reseated(0, 0, layout.free_machine(0, 0, "bc"))
    assert moved.seats[0][0].machine == "c" and moved.seats[0][0].epoch > moved.seats[0][1].epoch > 0
    with pytest.raises(ClusterError, match="different machines"):
        layout.with_replicas(3, "ab")
