"""A server under more than it can do, and over a long time."""

import itertools
import random
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil
import pytest

from packshot.client import Client, OverloadedError, check
from packshot.client.synthetic import packshot, photo_of
from packshot.cluster import admission
from packshot.cluster.access import Access
from packshot.cluster.admission import TURNS, Turnstile
from packshot.cluster.front import Front
from packshot.cluster.served import ServedCoordinator
from packshot.proto import public
from packshot.proto.calls import Call, calling
from packshot.proto.requests import CatalogOptions, SearchOptions
from packshot.proto.rpc import open_channel

from .support import PICTURES, new_catalog, picture


def take_turns(stack, turnstile, turns=TURNS):
    for _ in range(turns):
        stack.enter_context(turnstile.turn())


def test_turns_come_in_order_and_a_full_queue_refuses(eventually, monkeypatch):
    monkeypatch.setattr(admission, "MAX_WAITING", 3)
    monkeypatch.setattr(admission, "LONGEST_QUEUEING", 120)
    turnstile, order = Turnstile(), []
    with ThreadPoolExecutor(3) as pool, ExitStack() as others:
        take_turns(others, turnstile, TURNS - 1)
        with turnstile.turn():  # which then passes from each to the next
            for number in range(3):
                pool.submit(turnstile.turn()(order.append), number)
                eventually(lambda number=number: turnstile.waiting == number + 1)
            with pytest.raises(OverloadedError), turnstile.turn():
                pass
        eventually(lambda: len(order) == 3)
    assert order == [0, 1, 2] and (turnstile.running, turnstile.waiting) == (0, 0)


def test_a_request_is_refused_while_it_has_time_left():
    turnstile = Turnstile()
    with ExitStack() as stack:
        take_turns(stack, turnstile)
        with calling(Call(time.monotonic() + 1)), pytest.raises(OverloadedError), turnstile.turn():
            pass
    assert (turnstile.running, turnstile.waiting) == (0, 0)


def test_a_client_hears_of_overload_and_tries_again(tmp_path, eventually, monkeypatch):
    monkeypatch.setattr(admission, "MAX_WAITING", 0)
    with new_catalog(tmp_path / "catalog") as shop:
        shop.add("tea", picture(0))
    with ExitStack() as stack:
        coordinator = stack.enter_context(
            closing(ServedCoordinator.local(tmp_path / "catalog", CatalogOptions()))
        )
        stack.callback((front := Front(coordinator, Access(), 0)).stop)
        hasty, patient = (stack.enter_context(Client.connect(front.address, retry=s)) for s in (0, 120))
        pool, turns = stack.enter_context(ThreadPoolExecutor(1)), stack.enter_context(ExitStack())
        take_turns(turns, front.searches)
        with pytest.raises(OverloadedError, match="try again"):
            hasty.search(picture(0))
        assert hasty.add("oats", picture(1)) and hasty.get("tea")
        search, labels = pool.submit(patient.search, picture(0)), ("grpc", "search", "UNAVAILABLE")
        eventually(lambda: front.metrics.requests.labels(*labels)._value.get() >= 3)
        turns.close()
        assert search.result().best.product_id == "tea"


def offer(search, rate, seconds):
    """Sends at a steady rate, whatever comes back. Gives each call's status code and seconds."""
    outcomes, calls, started = [], [], time.monotonic()
    for number in range(int(rate * seconds)):
        time.sleep(max(started + number / rate - time.monotonic(), 0))
        calls.append(call := search())
        call.add_done_callback(
            lambda done, sent=time.monotonic(): outcomes.append((done.code().name, time.monotonic() - sent))  # noqa: B008
        )
    offered = len(calls) / (time.monotonic() - started)
    while len(outcomes) < len(calls):
        time.sleep(0.05)
    return outcomes, offered


@pytest.mark.long
@pytest.mark.parametrize("photo", ["easy", "hard"])
def test_at_five_times_its_capacity_a_server_sheds_load(photo, serving, products, shots, tmp_path, capfd):
    content = (shots[0] if photo == "easy" else photo_of(packshot(100), 100)).jpeg()
    method, deadline, seconds = public.METHODS["search"], 1.0, 10
    request = method.request.dump([content, SearchOptions()])
    with serving(tmp_path / "catalog") as (address, _), open_channel(address, None, 1 << 24) as channel:
        with Client.connect(address) as shop:
            shop.ingest(products)
        stub = channel.unary_unary(method.path)
        with ThreadPoolExecutor(TURNS) as pool:
            list(pool.map(lambda _: stub(request, 60), range(20)))
            started = time.monotonic()
            list(pool.map(lambda _: stub(request, 60), range(300)))
            capacity = 300 / (time.monotonic() - started)
        outcomes, offered = offer(lambda: stub.future(request, deadline), 5 * capacity, seconds)
        assert stub(request, deadline)  # it recovers at once
    capfd.readouterr()  # the server's log
    codes = Counter(code for code, _ in outcomes)
    answered, refused = ([spent for code, spent in outcomes if (code == "OK") == ok] for ok in (True, False))
    with capfd.disabled():
        print(
            f"\n{photo}: capacity {capacity:.0f}/s, offered {offered:.0f}/s: {dict(codes)}; "
            f"answered {len(answered) / seconds:.0f}/s, median {statistics.median(answered):.3f} s, "
            f"slowest {max(answered):.3f} s; refused after a median of {statistics.median(refused):.3f} s"
        )
    assert offered > 4.5 * capacity and len(answered) > 0.25 * capacity * seconds
    assert set(codes) <= {"OK", "UNAVAILABLE", "RESOURCE_EXHAUSTED", "CANCELLED"}  # the client retries these


@pytest.mark.parametrize("searches", [240, pytest.param(20_000, marks=pytest.mark.long)])
def test_resources_level_off_under_searches_and_writes(searches, serving, products, shots, tmp_path, capfd):
    photos, numbers, stop = [shot.jpeg() for shot in shots[:4]], itertools.count(), threading.Event()
    samples = {}

    def sample():
        memory = server.memory_info()
        return (
            (memory.rss - memory.shared) >> 20,
            server.num_threads(),
            server.num_fds(),
            shop.stats().disk_bytes >> 20,
        )

    def search():
        with Client.connect(address) as own:
            while (number := next(numbers)) < searches:
                best = own.search(
                    photos[number % 4], filter={"turn": {"ne": number}} if number % 5 == 0 else None
                ).best
                assert best.product_id == f"sku-{number % 4}"
                if (number + 1) % (searches // 8) == 0:
                    samples[number + 1] = sample()

    def write():
        rng = random.Random(0)
        for turn in itertools.count():
            if stop.wait(0.01):
                return turn
            name = f"churn-{rng.randrange(100)}"
            if turn % 4:
                shop.add(name, picture(rng.randrange(8, PICTURES)), {"turn": turn}, replace=True)
            else:
                shop.delete(name)

    with serving(tmp_path / "catalog") as (address, process), Client.connect(address) as shop:
        server = psutil.Process(process.pid)
        shop.ingest(products)
        shop.update("sku-7", {"turn": -1})
        with ThreadPoolExecutor(9) as pool:
            writer = pool.submit(write)
            try:
                for each in [pool.submit(search) for _ in range(8)]:
                    each.result()
            finally:
                stop.set()
        assert writer.result() and not check(tmp_path / "catalog").faults
    capfd.readouterr()
    if searches >= 20_000:
        with capfd.disabled():
            print(
                f"\n{writer.result()} writes; private MB, threads, files, catalog MB by searches: {samples}"
            )
        earlier, last = [samples[searches * eighths // 8] for eighths in (2, 3, 4)], samples[searches]
        for column, slack in enumerate([15, 8, 4, 3]):
            assert last[column] <= max(each[column] for each in earlier) + slack
