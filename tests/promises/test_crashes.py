"""An acknowledged write is on disk, and survives any crash."""

import re
import shutil
from pathlib import Path

import pytest

from packshot.client import Client, reindex

from .support import contents, new_catalog, picture

LONG = pytest.mark.long


@pytest.mark.parametrize("rounds", [12, pytest.param(200, marks=LONG)])
def test_kill_9_loses_nothing_acknowledged(scenario, rounds):
    assert scenario("crashes", "kill", rounds)["acknowledged"] > rounds


@pytest.mark.parametrize("job", ["restore", "reindex"])
def test_what_a_job_leaves_when_killed_at_its_very_end_goes_when_the_catalog_opens(
    job, tmp_path, monkeypatch
):
    with new_catalog(tmp_path / "reindex") as shop:
        shop.add("tea", picture(0))
        shop.backup(tmp_path / "backup")
        state = contents(shop)
    folder = tmp_path / job
    with monkeypatch.context() as killed, Client.open(folder) as shop:
        killed.setattr(shutil, "rmtree", lambda *_, **__: None)
        shop.restore(tmp_path / "backup") if job == "restore" else reindex(folder)
    assert list(folder.glob(".*.draft-*"))
    with Client.open(folder) as shop:
        assert [path.name for path in folder.iterdir()] == ["packshot-shards"] and contents(shop) == state


@pytest.mark.parametrize("rounds", [6, pytest.param(120, marks=LONG)])
def test_ctrl_c_loses_nothing_and_leaves_the_client_usable(scenario, rounds):
    assert scenario("crashes", "interrupt", rounds)["acknowledged"] > rounds


@pytest.mark.parametrize("how", ["embedded", "remote"])
@pytest.mark.parametrize("rounds", [300, pytest.param(10_000, marks=LONG)])
def test_ctrl_c_at_any_line_ends_the_call_and_leaves_no_lock_held(scenario, how, rounds):
    assert scenario("interrupts", how, rounds)["rounds"] == rounds


@pytest.mark.parametrize("rounds", [6, pytest.param(60, marks=LONG)])
def test_a_full_disk_is_an_error_and_loses_nothing(scenario, namespaces, rounds):
    assert scenario("crashes", "full", rounds, under=namespaces)["refused"] >= rounds / 3


@pytest.mark.parametrize("rounds", [2, pytest.param(30, marks=LONG)])
def test_rival_writers_all_succeed_while_another_process_searches(scenario, rounds):
    assert scenario("rivals", rounds)["rounds"] == rounds


def test_the_sync_to_disk_comes_before_the_acknowledgement(scenario, strace, tmp_path):
    """Follows the system calls, and keeps the set of files and folders that a power cut could set back."""
    calls = "/write,fsync,fdatasync,/^open,/^rename,/^mkdir,/access"
    figures = scenario("syncing", under=[*strace(calls), "--decode-fds=path", "--status=successful,failed"])
    disk, unsynced, synchronous, synced, marks = str(tmp_path / "disk"), set(), set(), 0, 0
    for line in (tmp_path / "trace").read_text().splitlines():
        if "ACKNOWLEDGED" in line:
            assert synced and not unsynced, (marks, unsynced)
            synced, marks = 0, marks + 1
        elif disk in line and " = -1 " not in line:
            call, paths = re.search(r"(\w+)\(", line)[1], re.findall(f'"({re.escape(disk)}[^"]*)"', line)
            descriptor = re.search(rf"\d+<({re.escape(disk)}[^>]*|{re.escape(str(tmp_path))})>", line)
            if call.startswith("open") and descriptor:
                (synchronous.add if "O_DSYNC" in line else synchronous.discard)(descriptor[0])
            elif "write" in call and descriptor[0] in synchronous:  # LMDB's commit, which points to the pages
                assert descriptor[1] not in unsynced
            elif "write" in call:
                unsynced.add(descriptor[1])
            elif "sync" in call:
                unsynced.discard(descriptor[1])
                synced += 1
            elif call.startswith("rename") or (call.startswith("mkdir") and ".draft-" not in paths[-1]):
                assert not [each for each in unsynced if call != "mkdir" and each.startswith(paths[0])]
                unsynced.add(str(Path(paths[-1]).parent))
        elif f"<{tmp_path}>" in line and "fsync(" in line:
            unsynced.discard(str(tmp_path))
    assert marks == figures["acknowledged"]
