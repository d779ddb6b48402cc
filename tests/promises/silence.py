"""Uses Packshot with keys, for strace to watch: `silence.py MODEL embedded|serve|cluster...`."""

import json
import os
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

from packshot.client import AccessError, Client
from packshot.client.synthetic import encode, packshot
from packshot.cluster.local_ray import keeper_of

from .support import picture, report

PACKSHOT = Path(sys.executable).with_name("packshot")
KEYS = {"PACKSHOT_SEARCH_KEY": "search-hush-0123456789", "PACKSHOT_WRITE_KEY": "write-hush-0123456789"}


def use(shop):
    assert not shop.ingest("products").failures
    assert shop.search(picture(0)).best.product_id == "sku-0" and not shop.search(picture(99)).best
    shop.backup("backup")


def use_server(address, url):
    with Client.connect(address, key=KEYS["PACKSHOT_WRITE_KEY"]) as shop:
        use(shop)
    for key in ("wrong-hush-0123456789", KEYS["PACKSHOT_SEARCH_KEY"]):
        with Client.connect(address, key=key) as shop, suppress(AccessError):
            shop.delete("sku-0")
    request = urllib.request.Request(f"{url}/v1/stats", headers={"Authorization": f"Bearer {key}"})
    assert urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).status == 200


def main(model, *ways):
    os.environ.update(KEYS)
    Path("products").mkdir()
    for seed in range(40 if "cluster" in ways else 2):  # enough for a Ray Data job
        Path(f"products/sku-{seed}.jpg").write_bytes(encode(packshot(seed, 128)))
    options, logs = ["--port", "0", "--model", model], b""
    if "embedded" in ways:
        with Client.open("embedded", model=model) as shop:
            use(shop)
    if "serve" in ways:
        command = [PACKSHOT, "serve", "--data", "served", *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server:
            try:
                use_server(*(server.stdout.readline().split()[-1].decode() for _ in range(2)))
            finally:
                server.terminate()
            logs += server.stderr.read()
    if "cluster" in ways:
        up = subprocess.check_output([PACKSHOT, "cluster", "up", "--data", "cluster", "--json", *options])
        try:
            [front] = json.loads(up)["coordinators"]
            use_server(front["address"], front["url"])
            folders = Path(keeper_of(Path("cluster")).logs), Path("cluster/packshot-cluster")
            logs += b"".join(p.read_bytes() for folder in folders for p in folder.rglob("*") if p.is_file())
        finally:
            subprocess.run([PACKSHOT, "cluster", "down", "--data", "cluster"], check=True)
    Path("logs").write_bytes(logs)
    report(log_bytes=len(logs))


if __name__ == "__main__":
    main(*sys.argv[1:])
