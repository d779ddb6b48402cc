"""The evaluation sets, which lie outside the project, and a cache for what is slow to compute from them."""

import csv
import os
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("PACKSHOT_EVALUATION_DATA", ROOT.parent / "shared" / "data"))
CACHE = Path(os.environ.get("PACKSHOT_BENCHMARK_CACHE", ROOT / ".cache"))


@dataclass(frozen=True)
class Labelled:
    path: Path
    product_id: str  # empty when the right answer is "no match"


def manifests(name: str, half: bool = False) -> list[Path]:
    """A set's catalog, and the distractors."""
    return [DATA / name / f"catalog{'-half' * half}.csv", DATA / "distractors" / "catalog.csv"]


def labelled(*files: Path) -> list[Labelled]:
    return [
        Labelled(file.parent / row["image"], row["product_id"])
        for file in files
        for row in csv.DictReader(file.read_text(encoding="utf-8").splitlines())
    ]


def queries(name: str, half: bool = False) -> list[Labelled]:
    return labelled(DATA / name / f"queries{'-half' * half}.csv")
