"""Processes race to make one catalog, and write to it, while this one searches it."""

import os
import sys
from pathlib import Path

from packshot.client import Client, check

from .support import fork, picture, report, warm_up

WRITERS, WRITES = 3, 8


def write(tell, folder, writer):
    with Client.open(folder, 2, model="none", vocabulary="warm.npz") as shop:
        for turn in range(WRITES):
            shop.add(f"{writer}-{turn}", picture(turn))
            shop.add("shared", picture(writer), {f"{writer}-{turn}": True})
            tell(turn)


def main(rounds):
    warm_up(Path("warm"))
    for number in range(rounds):
        folder = Path(f"catalog-{number}")
        children = [fork(lambda tell, w=w, f=folder: write(tell, f, w)) for w in range(WRITERS)]
        with Client.open(folder) as shop:
            for turn in map(int, children[0][1]):
                assert f"0-{turn}" in [each.product_id for each in shop.search(picture(turn), 30).candidates]
            assert [os.waitpid(pid, 0)[1] for pid, _ in children] == [0] * WRITERS
            shared = shop.get("shared")
            assert (len(shared.metadata), len(shared.images)) == (WRITERS * WRITES, WRITERS)
        found = check(folder)
        assert (found.faults, found.products) == ([], WRITERS * WRITES + 1)
    report(rounds=rounds, acknowledged=rounds * WRITERS * WRITES * 2)


if __name__ == "__main__":
    main(int(sys.argv[1]))
