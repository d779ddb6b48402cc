"""`ray up` on three hosts, run by test_ray_up.py in namespaces of its own, from which no route leads out."""

import json
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from packshot.client import AccessError, Client
from packshot.client.synthetic import encode, packshot, photo_of

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
IMPORT_PATH = os.environ.get("PYTHONPATH", "")
SHARED = sorted({str(ROOT), sys.prefix, sys.base_prefix, *filter(os.path.isdir, IMPORT_PATH.split(":"))})
HOSTS = {"head": "10.77.0.10", "worker1": "10.77.0.11", "worker2": "10.77.0.12"}
PRODUCTS = 48  # enough for a Ray Data job
DATA = "--data ~/packshot/catalog"
STARTED = time.monotonic()

SSHD = """HostKey /home/.ssh/key
PermitRootLogin prohibit-password
PasswordAuthentication no
StrictModes no
UseDNS no
"""


def note(text):
    print(f"{time.monotonic() - STARTED:5.0f} s  {text}", flush=True)


def run(*command, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=900, **options
    )
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


def start_host(name):
    """Returns its first process."""
    home = Path(name, "home").absolute()
    (home / ".ssh").mkdir(parents=True)
    (home / "packshot").mkdir()
    Path(name, "tmp").mkdir()
    shutil.copy("key", home / ".ssh")
    shutil.copy("key.pub", home / ".ssh" / "authorized_keys")
    (home / "sshd_config").write_text(SSHD)
    (home / ".bashrc").write_text(f"export PYTHONPATH={shlex.quote(IMPORT_PATH)}\n")
    (home / "packshot" / "venv").symlink_to(BIN.parent)  # in place of pip, which could reach nothing
    namespaces = ["--net", "--pid", "--mount", "--uts", "--fork", "--mount-proc", "--kill-child"]
    process = subprocess.Popen(
        ["unshare", *namespaces, "sh", Path(__file__).with_name("host.sh"), home.parent, name, *SHARED],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=Path(name, "sshd.log").open("w"),  # noqa: SIM115
        text=True,
    )
    assert process.stdout.readline() == "ready\n"
    run("ip", "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", str(process.pid))
    run("ip", "link", "set", name, "master", "lan", "up")
    print(HOSTS[name], file=process.stdin, flush=True)
    return psutil.Process(process.pid).children()[0]


def prepare():
    """The shipped file, with what a user fills in."""
    for command in ("link set lo up", "link add lan up type bridge", "address add 10.77.0.1/24 dev lan"):
        run("ip", *command.split())
    assert "default" not in run("ip", "route")
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
    Path("build/release").mkdir(parents=True)
    shutil.copy(ROOT / "ops/ray/environment.sh", "build/release")
    Path("secrets").mkdir()
    for name in ("ray-token", "search-key", "write-key"):
        Path("secrets", name).write_text(secrets.token_hex(32))
    config = yaml.safe_load((ROOT / "ops/ray/machines.yaml").read_text())
    config["provider"] |= {"head_ip": HOSTS["head"], "worker_ips": [HOSTS["worker1"], HOSTS["worker2"]]}
    config["auth"] = {"ssh_user": "root", "ssh_private_key": str(Path("key").absolute())}
    del config["setup_commands"][0]
    for commands in (config["head_start_ray_commands"], config["worker_start_ray_commands"]):
        commands[1] += " --num-cpus=1 --object-store-memory=300000000"  # three hosts share this machine
    config["head_start_ray_commands"][-1] += " --model none"
    Path("cluster.yaml").write_text(yaml.safe_dump(config))
    Path("products").mkdir()
    for seed in range(PRODUCTS):
        Path("products", f"sku-{seed}.jpg").write_bytes(encode(packshot(seed)))


def ray(*arguments):
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/"}
    return run(
        BIN / "ray",
        *arguments,
        env=os.environ | quiet | {"HOME": str(Path.cwd()), "RAY_TMPDIR": str(Path.cwd())},
    )


def on_head(command):
    return ray("exec", "cluster.yaml", command)


def status():
    lines = on_head(f"packshot cluster status {DATA} --json").splitlines()
    return json.loads(next(line for line in lines if line.startswith("{")))


def connect(key="write-key"):
    return Client.connect(list(HOSTS.values()), key=Path("secrets", key).read_text(), retry=300, timeout=300)


def wait_until_level():
    deadline = time.monotonic() + 300
    while not (now := status())["healthy"]:
        assert time.monotonic() < deadline, now
        time.sleep(3)
    for shard in range(3):
        first, second = (each for each in now["replicas"] if each["shard"] == shard)
        assert first["machine"] != second["machine"]
        assert (first["writes"], first["images"]) == (second["writes"], second["images"])
    return now


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGKILL)


class Searches(threading.Thread):
    def __init__(self, photos):
        super().__init__(daemon=True)
        self.photos, self.stop, self.seconds, self.failures = photos, threading.Event(), [], []
        self.start()

    def run(self):
        with Client.connect(
            list(HOSTS.values()), key=Path("secrets/search-key").read_text(), retry=0
        ) as shop:
            while not self.stop.wait(0.1):
                seed, started = len(self.seconds) % len(self.photos), time.monotonic()
                try:
                    assert shop.search(self.photos[seed]).best.product_id == f"sku-{seed}"
                except Exception as error:
                    self.failures.append(error)
                self.seconds.append(time.monotonic() - started)

    def finish(self):
        self.stop.set()
        self.join()
        assert self.seconds and not self.failures, self.failures[:3]
        note(
            f"{len(self.seconds)} searches meanwhile, none failed; the slowest took {max(self.seconds):.2f} s"
        )


def main():
    prepare()
    hosts = {name: start_host(name) for name in HOSTS}
    photos = [photo_of(packshot(seed), seed).jpeg() for seed in range(6)]
    ray("up", "-y", "--disable-usage-stats", "--no-config-cache", "cluster.yaml")
    assert len({each["machine"] for each in wait_until_level()["replicas"]}) == 3
    assert str(ROOT) in on_head("realpath $(python -c 'import packshot.cluster as it; print(it.__file__)')")
    note(f"ray up: three machines serve, with the code in {ROOT}")

    with connect() as shop:
        assert shop.ingest("products").images == PRODUCTS  # files that no host has
        note("ingested from outside the cluster")
        Path("head/home/more").mkdir()
        for seed in range(100, 100 + PRODUCTS):
            Path("head/home/more", f"sku-{seed}.jpg").write_bytes(encode(packshot(seed)))
        assert "Loaded 48 images" in on_head("ray job submit -- packshot ingest /home/more --url localhost")
        note("ingested with ray job submit")
        with Client.connect(HOSTS["head"], key="") as stranger, suppress(AccessError):
            raise AssertionError(stranger.stats())

        searches = Searches(photos)
        shop.add("before", packshot(200))
        sshd = hosts["worker1"].children()[0]
        kill(each for each in hosts["worker1"].children(recursive=True) if each != sshd)
        note("killed every process of worker 1 but sshd")
        for number in range(6):
            shop.add(f"during-{number}", packshot(201 + number))
        wait_until_level()
        note("worker 1 is back, and its replicas are level")
        searches.finish()
        answers, stats = [shop.search(photo).candidates for photo in photos], shop.stats()
        assert stats.products == 2 * PRODUCTS + 7

    ray("down", "-y", "cluster.yaml")
    note("ray down")
    ray("up", "-y", "--disable-usage-stats", "--no-config-cache", "cluster.yaml")
    wait_until_level()
    with connect() as shop:
        assert shop.stats().images == stats.images
        assert [shop.search(photo).candidates for photo in photos] == answers
        note("ray up: the catalog is whole")

        searches = Searches(photos)
        run("ip", "link", "set", "worker2", "down")
        kill([hosts["worker2"]])
        note("worker 2 is gone for good")
        on_head(f"packshot cluster repair {DATA} --wait 40")
        assert not any(each["machine"].startswith("worker2") for each in wait_until_level()["replicas"])
        note("repaired on the other two machines")
        searches.finish()
        assert [shop.search(photo).candidates for photo in photos] == answers
        assert all(shop.delete(f"during-{number}") for number in range(6))
    note("done")


if __name__ == "__main__":
    main()
