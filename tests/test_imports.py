"""Imports point down: client, cluster, shards, vision, proto."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = ["client", "cluster", "shards", "vision", "proto"]


def imported_by(folder):
    """Each module that a file of the folder imports anywhere, with the file."""
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((alias.name, file.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file} has a relative import"
                yield from ((f"{node.module}.{alias.name}", file.name) for alias in node.names)


@pytest.mark.parametrize("folder", FOLDERS[1:])
def test_a_folder_imports_none_above_it(folder):
    above = tuple(f"packshot.{name}." for name in FOLDERS[: FOLDERS.index(folder)])
    assert [each for each in imported_by(folder) if f"{each[0]}.".startswith(above)] == []


def test_vision_runs_alone():
    names = {name for name, _ in imported_by("vision")}
    assert not {name.partition(".")[0] for name in names} & {"ray", "lmdb", "grpc"}
    assert {name.split(".")[2] for name in names if name.startswith("packshot.proto.")} == {"errors"}
