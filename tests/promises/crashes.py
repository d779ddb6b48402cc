"""Stops a child in the middle of its work on an embedded catalog, and compares what is left with what it
had acknowledged. `crashes.py kill|interrupt|full ROUNDS`; "full" needs a mount namespace of its own."""

import itertools
import json
import logging
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from packshot.client import BackupError, CatalogError, Client, check, reindex
from packshot.cluster import ingestion
from packshot.shards import merge_policy, merging, segment

from .support import (
    IDS,
    PICTURES,
    after,
    assert_searchable,
    contents,
    fork,
    new_catalog,
    perform,
    picture,
    random_write,
    report,
    warm_up,
    write_vocabulary,
)

DISK = Path("disk").absolute()
CATALOG, BACKUP = DISK / "catalog", DISK / "backup"
ACTIVITIES = ["ingest", "merge", "backup", "restore", "write", "reindex"]
STEPS_ON_A_FULL_DISK = 12


class Child:
    """Each activity is one step, which it repeats. It tells of writes before and after they are made."""

    def __init__(self, shop, tell, seed):
        self.shop, self.tell, self.rng = shop, tell, random.Random(seed)

    def write(self):
        self.tell(["sent", [write := random_write(self.rng)]])
        perform(self.shop, write)
        self.tell(["acknowledged", 1])

    merge = write  # the parent aims at the merges that follow

    def ingest(self):
        rng = self.rng
        rows = [(name, rng.randrange(PICTURES), str(rng.getrandbits(32))) for name in rng.sample(IDS, 12)]
        lines = ["image,product_id,turn", *(f"{seed}.jpg,{name},{turn}" for name, seed, turn in rows)]
        Path("list.csv").write_text("\n".join(lines), "utf-8")
        self.tell(["sent", [("add", name, [seed], {"turn": turn}, False) for name, seed, turn in rows]])
        self.shop.ingest("list.csv", lambda done, _: self.tell(["acknowledged", done]))

    def backup(self):
        self.shop.backup(BACKUP)

    def restore(self):
        with Client.open(DISK / f"restored-{self.rng.getrandbits(32)}", 3) as restored:
            restored.restore(BACKUP)

    def reindex(self):
        reindex(CATALOG, vocabulary=self.rng.choice(["few.npz", "more.npz"]))

    @contextmanager
    def writing(self):
        def write():
            with suppress(CatalogError):  # of a full disk
                while not stop.wait(0.005):
                    self.write()

        stop, thread = threading.Event(), threading.Thread(target=write)
        try:
            thread.start()
            yield
        finally:
            stop.set()
            thread.join()

    def repeat(self, activity, steps):
        with self.writing() if activity in ("backup", "reindex") else nullcontext():
            for _ in steps:
                with telling(self.tell, activity != "merge"):
                    getattr(self, activity)()


@contextmanager
def telling(tell, aimed_at):
    if aimed_at:
        tell(["begun", time.monotonic()])
    yield
    if aimed_at:
        tell(["ended", time.monotonic()])


def work(tell, how, activity, seed):
    merging._merge_planned = telling(tell, activity == "merge")(merging._merge_planned)
    signal.alarm(120)
    with Client.open(CATALOG) as shop:
        try:
            Child(shop, tell, seed).repeat(
                activity, range(STEPS_ON_A_FULL_DISK) if how == "full" else itertools.count()
            )
        except KeyboardInterrupt:
            shop.update("absent", {})  # as in a notebook, the client is used again
        except (CatalogError, BackupError) as error:
            assert how == "full", error
            tell(["refused", str(error)])
        assert shop.search(picture(0)).candidates


def stop_midway(pid, told, number, rng):
    """Lets a step or two pass, and then a random part of the time that they took."""
    lines, begun, seconds, passed = [], 0, [], rng.randint(1, 2)
    for line in told:
        lines.append(line)
        kind, value = json.loads(line)
        if kind == "ended":
            seconds.append(value - begun)
        elif kind == "begun" and (begun := value) and len(seconds) >= passed:
            time.sleep(max(begun + rng.uniform(0, min(seconds)) - time.monotonic(), 0))
            break
    os.kill(pid, number)
    return lines


def replay(state, events):
    """The state with the acknowledged writes, the writes in doubt, and every product as it ever was."""
    sent, done, versions = [], 0, list(state.items())
    for kind, value in events:
        if kind == "sent":
            sent, done = value, 0
            versions += [(write[1], after(state, write).get(write[1])) for write in sent]
        elif kind == "acknowledged":
            for write in sent[done:value]:
                state = after(state, write)
            done = value
    return state, sent[done:], versions


def assert_restores(folder):
    """Gives what is in the backup."""
    with Client.open(folder) as restored:
        if not (folder / "packshot-shards").exists():
            restored.restore(BACKUP)
        assert [path.name for path in folder.iterdir()] == ["packshot-shards"], "a draft was left"
        saved = contents(restored)
    assert not check(folder).faults
    shutil.rmtree(folder)
    return saved


def one_round(how, activity, seed, state, saved, counts):
    rng = random.Random(seed)
    if how == "full":
        reindex(CATALOG)  # leaves no free pages
        room = rng.choice([0, rng.randrange(100_000), rng.randrange(1_000_000)])
        (DISK / "ballast").write_bytes(bytes(shutil.disk_usage(DISK).free - room))
    pid, told = fork(lambda tell: work(tell, how, activity, seed))
    number = {"kill": signal.SIGKILL, "interrupt": signal.SIGINT}.get(how)
    with told:
        lines = stop_midway(pid, told, number, rng) if number else []
        stopped = time.monotonic()
        events = [json.loads(line) for line in [*lines, *told]]
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status == (-signal.SIGKILL if how == "kill" else 0), (activity, seed, status)
    if how == "interrupt":
        counts["slowest_exit_ms"] = max(counts["slowest_exit_ms"], round(1000 * (time.monotonic() - stopped)))
    (DISK / "ballast").unlink(missing_ok=True)

    expected, in_doubt, versions = replay(state, events)
    with Client.open(CATALOG) as shop:
        found = contents(shop)
        for write in in_doubt:
            if found.get(write[1]) != expected.get(write[1]):
                expected = after(expected, write)
        assert found == expected, (activity, seed)
        assert_searchable(shop, found, rng.randrange(PICTURES))
    assert not check(CATALOG).faults, (activity, seed)
    if activity == "backup":
        earlier, saved = saved, assert_restores(DISK / "trial")
        untouched = state.keys() - {write[1] for kind, sent in events if kind == "sent" for write in sent}
        assert saved == earlier or (untouched <= saved.keys() and all(e in versions for e in saved.items()))
    for folder in list(DISK.glob("restored-*")):
        assert assert_restores(folder) == saved

    kinds = Counter(kind for kind, _ in events)
    counts[f"in {activity}"] += kinds["begun"] > kinds["ended"]
    counts["refused"] += kinds["refused"]
    counts["acknowledged"] += sum(len(sent) for kind, sent in events if kind == "sent") - len(in_doubt)
    return found, saved


def main(how, rounds):
    # Small batches and parts, so that ingestions and merges take many transactions.
    ingestion.BATCH, segment.PART_BITS, merge_policy.MAX_SEGMENTS = 3, 9, 3
    logging.getLogger("packshot").setLevel(logging.ERROR)  # merges warn of a full disk
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    DISK.mkdir()
    if how == "full":
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", DISK], check=True)
    warm_up(Path("warm"))
    for seed in range(PICTURES):
        Path(f"{seed}.jpg").write_bytes(picture(seed))
    write_vocabulary(Path("few.npz"), 2)
    write_vocabulary(Path("more.npz"), 8)
    with new_catalog(CATALOG, shards=2) as shop:
        shop.add("always", picture(0))
        shop.backup(BACKUP)
        state = saved = contents(shop)
    counts = Counter()
    for seed in range(rounds):
        state, saved = one_round(how, ACTIVITIES[seed % len(ACTIVITIES)], seed, state, saved, counts)
    reindex(CATALOG)
    with Client.open(CATALOG) as shop:
        shop.backup(BACKUP)
    assert not list(DISK.rglob(".*draft*")), "the next run clears away what a killed one left"
    report(rounds=rounds, **+counts)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
