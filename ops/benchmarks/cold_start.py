"""What a command costs in a new process, with the kernels cached, beside bare imports in one run.

python ops/benchmarks/cold_start.py
"""

import statistics
import subprocess
import sysconfig
import tempfile
import time
import venv
from collections.abc import Sequence
from pathlib import Path

from catalogs import scratch_catalogs
from servers import PACKSHOT
from sets import queries

from packshot.client import Client

ROUNDS = 21


def seconds(command: Sequence[object]) -> float:
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - started


def compare(python: object, arguments: Sequence[object], code: str) -> None:
    rounds = [(seconds([python, PACKSHOT, *arguments]), seconds([python, "-c", code])) for _ in range(ROUNDS)]
    ours, bare = (1000 * statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{arguments[0]}: {ours:.0f} ms; python -c {code!r}: {bare:.0f} ms; ratio {ours / bare:.2f}")


def clean_python(folder: Path) -> Path:
    """Has this environment's packages, but not its start-up hooks, which slow both sides and flatter us."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    (site / "packshot").symlink_to(Path(__file__).resolve().parents[2])
    (site / "packages.pth").write_text(sysconfig.get_path("purelib"), "utf-8")
    return folder / "bin" / "python"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, scratch_catalogs() as catalogs:
        python = clean_python(Path(scratch))
        compare(python, ["--help"], "pass")
        folder = catalogs.folder("covers")
        with Client.open(folder) as shop:
            easy = next(q.path for q in queries("covers") if "model" not in shop.search(q.path).timings_ms)
        compare(python, ["search", easy, "--data", folder], "import cv2, numba")


if __name__ == "__main__":
    main()
