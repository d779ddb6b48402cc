"""What `cluster down` does after the keeper was killed. Plain processes stand where Ray's would."""

import json
import signal
import subprocess
from contextlib import ExitStack

import pytest

from packshot.cluster import local_ray
from packshot.cluster.layout import CLUSTER_FOLDER


@pytest.fixture
def sleeper():
    """Starts a process in a directory, and in a session that has its id."""
    with ExitStack() as stack:

        def start(directory):
            process = subprocess.Popen(["sleep", "600"], cwd=directory, start_new_session=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def test_only_a_dead_keepers_own_processes_are_ended(sleeper, tmp_path):
    home = tmp_path / CLUSTER_FOLDER / "ray"
    home.mkdir(parents=True)
    left_over, with_a_reused_id, a_users_shell = sleeper(home), sleeper(tmp_path), sleeper(home)
    for session in (with_a_reused_id, left_over):
        (home / "keeper.json").write_text(json.dumps(local_ray.Keeper(session.pid, "", "")))
        assert not local_ray.stop(tmp_path)
    assert left_over.wait(60) == -signal.SIGKILL
    assert with_a_reused_id.poll() is None and a_users_shell.poll() is None
