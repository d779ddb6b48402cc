"""A local cluster for the length of a benchmark."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from packshot.client import Client


@contextmanager
def local_cluster(folder: Path, *options: object) -> Iterator[tuple[Client, Any]]:
    """Given the options of `cluster up`: a client, and the cluster's status."""
    try:
        status = json.loads(_run("up", folder, *options, "--port", 0, "--json"))
        with Client.connect(status["coordinators"][0]["address"]) as client:
            yield client, status
    finally:
        _run("down", folder)


def _run(command: str, folder: Path, *options: object) -> bytes:
    arguments = [Path(sys.executable).with_name("packshot"), "cluster", command, "--data", folder, *options]
    return subprocess.run(list(map(str, arguments)), check=True, stdout=subprocess.PIPE).stdout
