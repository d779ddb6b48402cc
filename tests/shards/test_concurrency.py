import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from packshot.proto.errors import CatalogError
from packshot.shards.environment import Environment
from packshot.shards.interface import Delete, Put
from packshot.shards.local import LocalShard
from packshot.shards.merge_policy import MAX_SEGMENTS

from .reference import WORDS, Model, assert_same_scan, query_for, random_image, random_query

# Adds the products `first` to `stop` one by one, prints each when it is acknowledged, and never closes.
WRITER = """
import sys
from pathlib import Path
import numpy as np
from packshot.shards.interface import Put
from packshot.shards.local import LocalShard
from reference import random_image

shard = LocalShard.open(Path(sys.argv[1]))
for number in range(int(sys.argv[2]), int(sys.argv[3])):
    shard.write([Put(f"p{number}", [random_image(np.random.default_rng(number))], {})])
    print(number, flush=True)
"""


def start_writer(folder, first, stop):
    command = [sys.executable, "-B", "-c", WRITER, folder, str(first), str(stop)]
    return subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True)


def product(number):
    return Put(f"p{number}", [random_image(np.random.default_rng(number))], {})


def assert_holds(shard, numbers, rng):
    model = Model()
    model.write([product(number) for number in numbers])
    assert_same_scan(shard, model, random_query(rng, 10_000, max_distance=64))


def test_two_processes_write_while_a_third_searches(shard, folder, rng):
    with start_writer(folder, 0, 100) as first, start_writer(folder, 100, 200) as second:
        for line in first.stdout:
            assert shard.scan(query_for(product(int(line)).images[0])).hits[0].product_id == f"p{int(line)}"
        assert (first.wait(60), second.wait(60)) == (0, 0)
    assert_holds(shard, range(200), rng)
    assert shard.stats().segments <= MAX_SEGMENTS


def test_a_process_that_exits_at_once_still_merges(shard, folder, rng):
    for number in range(MAX_SEGMENTS):
        shard.write([product(number)])
    with start_writer(folder, MAX_SEGMENTS, MAX_SEGMENTS + 1) as writer:
        assert writer.wait(60) == 0
    assert shard.stats().segments == 1
    assert_holds(shard, range(MAX_SEGMENTS + 1), rng)


def test_a_killed_writer_loses_nothing_acknowledged(shard, folder, rng):
    with start_writer(folder, 0, 10_000) as writer:
        next(line for line in writer.stdout if int(line) == 44)
        writer.send_signal(signal.SIGKILL)
    count = shard.stats().products
    assert count >= 45
    shard.write([product(count)])
    assert_holds(shard, range(count + 1), rng)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_must_open_the_folder_again(shard, folder, rng):
    def child():
        with pytest.raises(CatalogError, match="fork"):
            shard.get("p0")
        with LocalShard.open(folder) as own:
            own.write([product(1)])

    shard.write([product(0)])
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    assert_holds(shard, range(2), rng)


def test_one_folder_opened_twice(shard, folder, tmp_path, rng):
    (tmp_path / "link").symlink_to(folder)
    with LocalShard.open(tmp_path / "link") as other:
        shard.write([product(0)])
        other.write([product(1)])
        assert_holds(other, range(2), rng)
    other.close()
    with pytest.raises(CatalogError, match="closed"):
        other.stats()
    assert_holds(shard, range(2), rng)


def test_a_folder_opens_again_after_ctrl_c_in_its_closing(folder, rng, monkeypatch):
    def interrupted(environment, close=Environment.close):
        close(environment)
        raise KeyboardInterrupt

    shard = LocalShard.create(folder, WORDS, {})
    shard.write([Put("tea", [random_image(rng)], {})])
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Environment, "close", interrupted)
        shard.close()
    with LocalShard.open(folder) as again:
        assert again.stats().products == 1


def test_threads_see_their_own_writes_amid_merges(shard, rng, small_parts):
    def work(first):
        for number in range(first, first + 30):
            put = product(number)
            shard.write([put])
            assert shard.scan(query_for(put.images[0])).hits[0].product_id == put.product_id
            if number % 2:
                shard.write([Delete(put.product_id)])
                assert put.product_id not in [
                    hit.product_id for hit in shard.scan(query_for(put.images[0])).hits
                ]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(0, 120, 30)))
    assert_holds(shard, range(0, 120, 2), rng)


def test_closing_under_running_searches(folder, rng):
    with LocalShard.create(folder, WORDS, {}) as shard:
        shard.write([Put(f"p{number}", [random_image(rng, 500)], {}) for number in range(300)])
        query = random_query(rng)
        expected = shard.scan(query)

    def search(shard, running):
        assert shard.scan(query) == expected
        running.wait(60)
        with pytest.raises(CatalogError, match="closed"):
            while True:
                assert shard.scan(query) == expected

    for _ in range(10):
        running = threading.Barrier(4)
        with ThreadPoolExecutor(3) as pool, LocalShard.open(folder) as shard:
            searches = [pool.submit(search, shard, running) for _ in range(3)]
            running.wait(60)
        for finished in searches:
            finished.result()
