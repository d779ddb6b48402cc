"""What a command costs in a new process, with the kernels cached, beside bare imports in one run.

python ops/benchmarks/cold_start.py
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Sequence

from catalogs import scratch_catalogs
from servers import PACKSHOT
from sets import queries

from packshot.client import Client

ROUNDS = 11


def seconds(command: Sequence[object]) -> float:
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - started


def compare(arguments: Sequence[object], code: str) -> None:
    rounds = [(seconds([PACKSHOT, *arguments]), seconds([sys.executable, "-c", code])) for _ in range(ROUNDS)]
    ours, bare = (1000 * statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{arguments[0]}: {ours:.0f} ms; python -c {code!r}: {bare:.0f} ms; ratio {ours / bare:.2f}")


def main() -> None:
    compare(["--help"], "pass")
    with scratch_catalogs() as catalogs:
        folder = catalogs.folder("covers")
        with Client.open(folder) as shop:
            easy = next(q.path for q in queries("covers") if "model" not in shop.search(q.path).timings_ms)
        compare(["search", easy, "--data", folder], "import cv2, numba")


if __name__ == "__main__":
    main()
