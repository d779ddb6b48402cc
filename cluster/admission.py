"""Load shedding: a few requests run at a time, and one that could not be answered in time is refused."""

import statistics
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from packshot.cluster.ingestion import usable_cores
from packshot.proto.calls import current_call
from packshot.proto.errors import OverloadedError

TURNS = 2 * max(usable_cores(), 2)  # more than the cores, since a request also waits for disks and shards
MAX_WAITING = 100
BACKLOG = 48  # gRPC calls that have not got that far: a fraction of a second on a busy server
LONGEST_QUEUEING = 10.0  # seconds, however distant the deadline
PLANNED_SHARE = 0.5  # of its time, within which a request should end; the rest is for the slow ones


class Turnstile:
    """First come, first served."""

    def __init__(self) -> None:
        self.running = 0
        self._lock = threading.Lock()
        self._queue: deque[threading.Event] = deque()
        self._recent = deque([0.0], maxlen=31)  # the seconds that the last turns took

    @property
    def waiting(self) -> int:
        return len(self._queue)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Raises OverloadedError: at once, unless the queue moves more slowly than it has of late."""
        self._enter()
        started = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                self._recent.append(time.monotonic() - started)
                if self._queue:
                    self._queue.popleft().set()
                else:
                    self.running -= 1

    def _enter(self) -> None:
        with self._lock:
            if self.running < TURNS:
                self.running += 1
                return
            usual = statistics.median_high(self._recent)  # a mean would long remember loading the model
            patience = min(PLANNED_SHARE * current_call().remaining() - usual, LONGEST_QUEUEING)
            if self.waiting >= MAX_WAITING or (self.waiting + 1) * usual / TURNS > patience:
                raise _overloaded()
            self._queue.append(ticket := threading.Event())
        ticket.wait(patience)
        with self._lock:
            if not ticket.is_set():
                self._queue.remove(ticket)
                raise _overloaded()


def _overloaded() -> OverloadedError:
    return OverloadedError("the server is overloaded: try again in a moment")
