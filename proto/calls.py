"""What one remote call carries down to the shards, and learns from them, beside its arguments."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from packshot.proto.errors import DeadlineError

LONGEST_WAIT = 600.0  # seconds that a step may take in a call without a deadline


@dataclass
class Call:
    deadline: float = float("inf")  # by time.monotonic
    request_id: str = ""  # the same in every retry of a write
    partial: bool = False  # leave out the shards that do not answer, and list them in `missing`
    missing: set[int] = field(default_factory=set)
    stamps: dict[int, str] = field(default_factory=dict)  # by shard: its last write, as this call saw it
    trusts_weights: bool = False  # the caller checks afterwards that they have not changed

    def remaining(self) -> float:
        """In seconds. Raises DeadlineError if none are left, so that nobody works on for nothing."""
        seconds = self.deadline - time.monotonic()
        if seconds <= 0:
            raise DeadlineError("the call's deadline has passed")
        return min(seconds, LONGEST_WAIT)


_current: ContextVar[Call | None] = ContextVar("packshot-call", default=None)


def current_call() -> Call:
    return _current.get() or Call()


@contextmanager
def calling(call: Call) -> Iterator[Call]:
    token = _current.set(call)
    try:
        yield call
    finally:
        _current.reset(token)
