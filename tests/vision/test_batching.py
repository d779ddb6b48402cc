import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from packshot.vision.batching import Batcher


def test_waiting_callers_share_batches_and_a_long_list_holds_up_no_short_one():
    batches, free = [], threading.Event()

    def work(items):
        batches.append(items)
        return [-item for item in items]

    with ThreadPoolExecutor(1) as worker, ThreadPoolExecutor(3) as callers:
        batcher, lists, answers = Batcher(work, 4, worker), [list(range(7)), [10], [20, 21]], []
        worker.submit(free.wait, 30)
        for items in lists:
            answers.append(callers.submit(batcher.map, items))
            while len(batcher._callers) < len(answers):
                time.sleep(0.001)
        free.set()
        assert [each.result() for each in answers] == [[-item for item in items] for items in lists]
    assert batches == [[0, 10, 20, 1], [21, 2, 3, 4], [5, 6]]


def test_an_error_reaches_its_caller_and_the_next_one_is_served():
    with ThreadPoolExecutor(1) as worker:
        batcher = Batcher(lambda items: [1 / item for item in items], 1, worker)
        with pytest.raises(ZeroDivisionError):
            batcher.map([1, 0, 2])
        assert batcher.map([4, 2]) == [0.25, 0.5]
        assert batcher.map([]) == []
