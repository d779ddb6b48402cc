"""Presses Ctrl-C again and again in one process, in calls that are short enough to be hit at every line.
`interrupts.py embedded|remote ROUNDS`."""

import faulthandler
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from packshot.client import Client

from .support import assert_searchable, contents, new_catalog, picture, report

# Another process, since a thread's signal would only come where the GIL changes hands.
KEYBOARD = """
import os, signal, sys, time
for line in sys.stdin:
    time.sleep(float(line))
    os.kill(os.getppid(), signal.SIGINT)
"""


@contextmanager
def client(how):
    with new_catalog(Path("catalog"), shards=2) as shop:
        for seed in range(4):
            shop.add(str(seed), picture(seed), {"shelf": seed})
        if how == "embedded":
            yield shop
            return
    command = [Path(sys.executable).with_name("packshot"), "serve", "--data", "catalog", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            with Client.connect(server.stdout.readline().split()[-1]) as shop:
                yield shop
        finally:
            server.terminate()


def main(how, rounds):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    rng, slowest = random.Random(0), 0
    keyboard = subprocess.Popen([sys.executable, "-I", "-c", KEYBOARD], stdin=subprocess.PIPE, bufsize=0)
    with keyboard, client(how) as shop:
        state = contents(shop)
        calls = [
            lambda: shop.get("0"),
            shop.stats,
            lambda: shop.list({"shelf": 1}),
            lambda: shop.update("1", {"shelf": 1}),
            lambda: shop.backup("backup"),
            lambda: shop.search(picture(0)),
        ]
        for call in calls:
            call()  # imports and kernels
        for number in range(rounds):
            faulthandler.dump_traceback_later(60, exit=True)
            begun = time.monotonic()
            with suppress(KeyboardInterrupt):
                keyboard.stdin.write(f"{rng.uniform(0.001, 0.005)}\n".encode())
                while True:
                    calls[number % len(calls)]()
            slowest = max(slowest, time.monotonic() - begun)
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert contents(shop) == state
        assert_searchable(shop, state, 0)
    report(rounds=rounds, slowest_ms=round(1000 * slowest))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
