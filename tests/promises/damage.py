"""Damages copies of a catalog at random. Each use must then give the right answer or a CatalogError.

The exception, which docs/operations.md states: LMDB itself dies on a few kinds of broken page.
"""

import json
import os
import random
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path

from packshot.client import CatalogError, Client, check

from .support import contents, fork, id_of, new_catalog, picture, report

PRODUCTS = 60


def uses(shop):
    yield lambda: contents(shop)
    yield lambda: [repr(shop.get(f"sku-{number}")) for number in range(PRODUCTS)]
    yield lambda: [hash(shop.picture(f"sku-{number}", id_of(number % 12))) for number in range(PRODUCTS)]
    yield lambda: repr(shop.search(picture(1), 9).candidates)
    yield lambda: repr(shop.search(picture(2), filter={"price": {"lt": 30}}).candidates)
    yield lambda: repr(shop.search(picture(3), method="sparcl").candidates)
    yield lambda: repr(shop.add("sku-4", picture(5), {"new": True}))


def outcomes(folder):
    """The faults that `check` names, and each use's answer or None. Only the faults if the process died."""

    def work(tell):
        signal.alarm(60)
        tell(check(folder).faults)
        answers = []
        try:
            with Client.open(folder) as shop:
                for use in uses(shop):
                    try:
                        answers.append(use())
                    except CatalogError:
                        answers.append(None)
        except CatalogError:
            answers = [None] * len(list(uses(None)))
        tell(answers)

    pid, told = fork(work)
    with told:
        lines = [json.loads(line) for line in told]
    os.waitpid(pid, 0)
    return lines


def spoil(content, rng):
    """Most of a file is pictures and postings, so half of the hits go to the pages of the tree."""
    size = os.sysconf("SC_PAGE_SIZE")
    pages = range(2, len(content) // size)
    of_tree = [p for p in pages if content[p * size : p * size + 12] in _headers(p)]
    page = rng.choice(rng.choice([pages, of_tree])) * size
    kind = rng.choice(["bit", "bit", "bit", "zeroed sector", "noisy sector", "zeroed page", "cut"])
    if kind == "bit":
        content[page + rng.randrange(size)] ^= 1 << rng.randrange(8)
    elif kind == "cut":
        del content[rng.randrange(len(content)) :]
    else:
        length = size if kind == "zeroed page" else 512
        start = page + rng.randrange(0, size, length)
        content[start : start + length] = rng.randbytes(length) if kind == "noisy sector" else bytes(length)
    return kind


def _headers(page):
    """How LMDB's branch and leaf pages begin."""
    return [page.to_bytes(8, "little") + bytes([0, 0, flags, 0]) for flags in (1, 2)]


def main(rounds):
    sound, copy = Path("sound").absolute(), Path("copy").absolute()
    with new_catalog(sound) as shop:
        for number in range(PRODUCTS):
            shop.add(f"sku-{number}", picture(number % 12), {"price": number})
        for use in uses(shop):  # loads the kernels
            use()
    whole = (sound / "packshot-shards/0/data.mdb").read_bytes()

    def on_copy(content):
        shutil.rmtree(copy, ignore_errors=True)
        (copy / "packshot-shards/0").mkdir(parents=True)
        (copy / "packshot-shards/0/data.mdb").write_bytes(content)
        return outcomes(copy)

    faults, right = on_copy(whole)
    assert not faults and None not in right
    counts, bad = Counter(), []
    for seed in range(rounds):
        kind = spoil(content := bytearray(whole), random.Random(seed))
        faults, answers = [*on_copy(content), "died", "died"][:2]
        if "died" in (faults, answers):
            outcome = "check crashed" if faults == "died" else "crashed"
            if any("broken page" in fault for fault in faults):
                outcome = "died on a page that check named"
        elif any(answer not in (None, expected) for answer, expected in zip(answers, right, strict=True)):
            outcome = "wrong"
        elif None in answers:
            outcome = "refused" if faults else "refused, but check saw nothing"
        else:
            outcome = "right, and check named it" if faults else "harmless"
        counts[outcome] += 1
        if outcome not in (
            "refused",
            "harmless",
            "right, and check named it",
            "died on a page that check named",
        ):
            bad.append([seed, kind, outcome, faults[:1]])
    report(**counts, bad=bad)


if __name__ == "__main__":
    main(int(sys.argv[1]))
