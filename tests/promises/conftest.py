"""Each scenario has a quick size for every test run, and a long one for `make test-promises`."""

import json
import os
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
