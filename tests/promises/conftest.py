"""Each scenario has a quick size for every test run, and a long one for `make test-promises`."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest


@pytest.fixture
def scenario(tmp_path):
    """Runs a module of this folder in a process of its own, where it may fork. Gives its figures."""

    def run(name, *arguments, under=()):
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])]))
        command = [*under, sys.executable, "-P", "-m", f"promises.{name}", *arguments]
        with subprocess.Popen(
            list(map(str, command)),
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": path},
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                output = process.communicate(timeout=1500)[0]
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        print(f"\n{name} {' '.join(map(str, arguments))}: {output}", end="")
        assert process.returncode == 0
        return json.loads(output.splitlines()[-1])

    return run


def _require(request, command):
    """The long runs are asked for by name, so they fail where the quick ones are skipped."""
    if not shutil.which(command[0]) or subprocess.run([*command, "true"], capture_output=True).returncode:
        (pytest.fail if request.node.get_closest_marker("long") else pytest.skip)(f"cannot run {command[0]}")


@pytest.fixture
def namespaces(request):
    """A command's prefix: for mounts, processes and a network of its own, from which no route leads out."""
    command = [
        "unshare",
        "--map-root-user",
        "--net",
        "--pid",
        "--mount",
        "--fork",
        "--mount-proc",
        "--kill-child",
    ]
    _require(request, command)
    return command


@pytest.fixture
def strace(request, tmp_path):
    """Given system calls, a command's prefix that writes them to `trace` in `tmp_path`."""
    _require(request, ["strace", "-f"])
    return lambda calls: [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-o",
        tmp_path / "trace",
        f"--trace={calls}",
    ]
