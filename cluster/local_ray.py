"""A Ray of our own on this machine, which listens on loopback only and contacts no other host.

A keeper process, `python -m packshot.cluster.local_ray FOLDER`, starts Ray and takes it down again. It
holds a lock for as long as it lives, so a process id that has been used again is never taken for it.
"""

import fcntl
import json
import os
import secrets
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packshot.cluster.layout import CLUSTER_FOLDER, LOCAL, write_whole
from packshot.proto.errors import ClusterError

MACHINE_LABEL = "packshot/machine"
OBJECT_STORE_BYTES = 1 << 30  # Ray would take 30% of the memory; only uploads on their way pass through it
START_SECONDS = 120
STOP_SECONDS = 30

# For every process that uses Ray, ours or not.
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # even a refusal to report is reported
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


class Keeper(NamedTuple):
    pid: int
    address: str  # empty while Ray starts
    logs: str


def driver_settings(folder: Path) -> dict[str, str]:
    """The environment with which to connect. Ray reads it when it is imported."""
    return QUIET | {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this is what keeps Ray on loopback
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(_home(folder) / "token"),
    }


def keeper_of(folder: Path) -> Keeper | None:
    home = _home(folder)
    try:
        with (home / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        pass
    except BlockingIOError:
        return _last_keeper(folder)
    return None


def start(folder: Path) -> Keeper:
    """The caller sees to it that none is running."""
    home = _home(folder)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    _clear_up(folder)
    (home / "token").write_text(secrets.token_hex(32))
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # without it Ray probes cloud metadata addresses
    with (home / "keeper.log").open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(folder)],
            env=_keeper_environment(folder),
            cwd=home,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            if (keeper := keeper_of(folder)) and keeper.address:
                return keeper
            time.sleep(0.05)
        raise ClusterError(f"Ray did not start: see {home / 'keeper.log'}")
    except BaseException:
        process.terminate()
        raise


def stop(folder: Path) -> bool:
    """False if none was running."""
    keeper = keeper_of(folder)
    if keeper:
        with suppress(ProcessLookupError):
            os.kill(keeper.pid, signal.SIGTERM)
        deadline = time.monotonic() + STOP_SECONDS
        while keeper_of(folder):
            if time.monotonic() > deadline:
                with suppress(ProcessLookupError):
                    os.killpg(keeper.pid, signal.SIGKILL)
            time.sleep(0.05)
    _clear_up(folder)
    return keeper is not None


def _last_keeper(folder: Path) -> Keeper | None:
    """It may have ended."""
    with suppress(FileNotFoundError):
        return Keeper(*json.loads((_home(folder) / "keeper.json").read_bytes()))
    return None


def _clear_up(folder: Path) -> None:
    """Some of Ray's processes outlive a keeper that was killed. They have its session and its directory."""
    import psutil

    if keeper := _last_keeper(folder):
        home = _home(folder).resolve()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if os.getsid(process.pid) == keeper.pid and Path(process.cwd()) == home:
                    process.kill()
        (home / "keeper.json").unlink()


def _home(folder: Path) -> Path:
    return folder / CLUSTER_FOLDER / "ray"


def _keeper_environment(folder: Path) -> dict[str, str]:
    """Ray gets a home of its own; the user's packages and caches, with the models, stay where they are."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in ("RAY_ADDRESS", "RAY_AUTH_TOKEN") and not name.startswith("PACKSHOT_")
    }
    usual = {
        "XDG_CACHE_HOME": str(Path.home() / ".cache"),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_worker_niceness": "0",  # or searches would give way to every other process
    }
    return usual | inherited | driver_settings(folder) | {"HOME": str(_home(folder))}


def _keep(folder: Path) -> None:
    home = _home(folder)
    lock = (home / "lock").open("w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    scratch = tempfile.mkdtemp(prefix="packshot-ray-", dir="/tmp")  # short, as the paths of sockets must be

    def announce(address: str) -> None:
        keeper = Keeper(os.getpid(), address, f"{scratch}/session_latest/logs")
        write_whole(home / "keeper.json", json.dumps(keeper).encode())

    announce("")
    import psutil
    import ray

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        ray.init(
            address="local",
            include_dashboard=False,
            labels={MACHINE_LABEL: LOCAL},
            object_store_memory=OBJECT_STORE_BYTES,
            log_to_driver=False,
            _temp_dir=scratch,
        )
        announce(ray.get_runtime_context().gcs_address)
        while (home / "lock").exists():  # a deleted folder could never be stopped otherwise
            time.sleep(2)
    except Exception:
        traceback.print_exc()
        scratch = ""  # Ray's logs tell why, so they stay
    finally:
        # Shards lose nothing by a kill, and Ray's own shutdown waits long for a process that hangs.
        children = psutil.Process().children(recursive=True)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        while any(_runs(child.pid) for child in children):
            time.sleep(0.02)
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def _runs(pid: int) -> bool:
    import psutil

    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


if __name__ == "__main__":
    _keep(Path(sys.argv[1]))
