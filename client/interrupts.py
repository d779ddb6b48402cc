"""Ctrl-C ends a call and leaves the client usable.

A KeyboardInterrupt in the standard library's threading code leaves locks held, and one in a finalizer is
lost. Python 3.14 also skips the `__exit__` of any `with` that is interrupted as it begins (CPython issue
148874). So the signal is sent again until it finds our own code at another place.
"""

import _thread
import functools
import os
import signal
import threading
import time
from collections.abc import Callable
from opcode import opmap
from types import FrameType

PAUSE = 0.001  # seconds before the signal comes again
PATIENCE = 0.1  # seconds. After that the call is most likely blocked, which is a safe place too


def interruptible[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A program's own handler of SIGINT stays in place."""

    @functools.wraps(function)
    def call(*arguments: P.args, **named: P.kwargs) -> R:
        handler = _Handler()
        try:
            handler.enter()
            return function(*arguments, **named)
        except SystemError as error:  # what numba makes of a Ctrl-C while a kernel returns an array
            cause = error.__cause__
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            raise
        finally:
            handler.leave()

    return call


class _Handler:
    due: float | None = None  # while a signal is on its way again: from when it is raised at any place

    def __call__(self, number: int, frame: FrameType | None) -> None:
        now = time.monotonic()
        if (self.due is not None and now >= self.due) or (frame and _is_safe(frame)):
            self.due = None
            raise KeyboardInterrupt
        self.due = self.due or now + PATIENCE
        _thread.start_new_thread(_send_again, ())  # threading.Thread takes locks

    def enter(self) -> None:
        in_main_thread = threading.get_ident() == threading.main_thread().ident
        if in_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self)

    def leave(self) -> None:
        """A signal that is on its way ends this call: a run of short ones could pass it on for ever."""
        try:
            if self.due is not None:
                self.due = time.monotonic()
                for _ in range(1000):  # until it comes; one long sleep would miss it as it begins
                    time.sleep(PAUSE)
        finally:
            if signal.getsignal(signal.SIGINT) is self:
                signal.signal(signal.SIGINT, signal.default_int_handler)


def _send_again() -> None:
    time.sleep(PAUSE)
    os.kill(os.getpid(), signal.SIGINT)


def _is_safe(frame: FrameType) -> bool:
    module: str = frame.f_globals.get("__name__", "")
    begins_with = frame.f_code.co_code[frame.f_lasti - 2] == opmap["LOAD_SPECIAL"]  # 2 bytes an instruction
    return module.startswith("packshot.") and module != __name__ and not begins_with
