"""Ingesting an unchanged catalog again, against its first ingestion. Without a model, the hardest case.

python ops/benchmarks/reingest.py
"""

import statistics
import tempfile
import time
from collections.abc import Callable

from servers import run
from sets import DATA

from packshot.client import Client

MANIFEST = DATA / "distractors" / "catalog.csv"
REPEATS = 5


def in_python(folder: str) -> None:
    with Client.open(folder, model="none") as shop:
        assert not shop.ingest(MANIFEST).failures


def as_a_command(folder: str) -> None:
    run("ingest", MANIFEST, "--data", folder, "--model", "none")


def seconds(ingest: Callable[[str], None], folder: str) -> float:
    started = time.perf_counter()
    ingest(folder)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Client.open(folder, model="none") as shop:
        shop.ingest(DATA / "covers" / "catalog.csv")  # loads the kernels, which would flatter the ratio
    for ingest in (in_python, as_a_command):
        with tempfile.TemporaryDirectory() as folder:
            first = seconds(ingest, folder)
            again = statistics.median(seconds(ingest, folder) for _ in range(REPEATS))
            with Client.open(folder) as shop:
                images = shop.stats().images
        times = f"{first:.1f} s, again in {again:.2f} s ({again / first:.1%})"
        print(f"{ingest.__name__}: {images:,} images in {times}")


if __name__ == "__main__":
    main()
