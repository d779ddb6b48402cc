"""A server or a local cluster for the length of a benchmark."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from packshot.client import Client

PACKSHOT = Path(sys.executable).with_name("packshot")


@contextmanager
def server(folder: Path) -> Iterator[tuple[str, str]]:
    """`packshot serve`: its gRPC address and its URL."""
    command = [str(PACKSHOT), "serve", "--data", str(folder), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().split()[-1], process.stdout.readline().split()[-1]
        finally:
            process.terminate()


@contextmanager
def local_cluster(folder: Path, *options: object) -> Iterator[tuple[Client, Any]]:
    """Given the options of `cluster up`: a client, and the cluster's status."""
    try:
        status = json.loads(run("cluster", "up", "--data", folder, *options, "--port", 0, "--json"))
        with Client.connect(status["coordinators"][0]["address"]) as client:
            yield client, status
    finally:
        run("cluster", "down", "--data", folder)


def run(*arguments: object) -> bytes:
    """What the `packshot` command prints."""
    done = subprocess.run([str(PACKSHOT), *map(str, arguments)], capture_output=True)
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    return done.stdout
