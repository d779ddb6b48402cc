"""Whose handler of Ctrl-C is in place. tests/promises/interrupts.py presses it."""

import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from packshot.client.interrupts import interruptible


@pytest.fixture(autouse=True)
def default_handler():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def own_handler(number, frame):
    pass


def test_a_programs_own_handler_stays_whether_set_before_or_during_a_call():
    interruptible(signal.signal)(signal.SIGINT, own_handler)
    assert interruptible(signal.getsignal)(signal.SIGINT) is own_handler
    assert signal.getsignal(signal.SIGINT) is own_handler


def test_other_threads_leave_the_handler_alone():
    with ThreadPoolExecutor() as pool:
        during = pool.submit(interruptible(signal.getsignal), signal.SIGINT).result()
    assert during is signal.default_int_handler


def test_a_call_that_ends_before_a_safe_place_comes_is_interrupted_at_its_end():
    with pytest.raises(KeyboardInterrupt):
        interruptible(signal.raise_signal)(signal.SIGINT)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_blocked_call_is_interrupted_too():
    @interruptible
    def blocked():
        signal.raise_signal(signal.SIGINT)
        Event().wait(10)

    with pytest.raises(KeyboardInterrupt):
        blocked()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
