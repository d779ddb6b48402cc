"""`make test-ray-up`. It is not among the default tests: it needs root, sshd and rsync, and takes minutes."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.ray_up
def test_a_catalog_on_three_hosts_outlives_a_worker_and_ray_down(tmp_path):
    """When the scenario ends, its PID namespace takes every host and every Ray process with it."""
    isolated = ["unshare", "--net", "--pid", "--mount", "--fork", "--mount-proc", "--kill-child"]
    scenario = Path(__file__).with_name("ray_up_scenario.py")
    assert subprocess.run([*isolated, sys.executable, scenario], cwd=tmp_path, timeout=1800).returncode == 0
