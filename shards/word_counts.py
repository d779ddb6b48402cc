"""How many live images hold each visual word, from which the coordinator makes the word weights."""

import numpy as np
from numpy.typing import NDArray

from packshot.shards.segment import word_ranges
from packshot.shards.snapshot import Snapshot


def count_words(snapshot: Snapshot, vocabulary: int) -> NDArray[np.int64]:
    counts = np.zeros(vocabulary, np.int64)
    for live in snapshot.segments:
        segment = live.segment
        for words in word_ranges([segment.directory], vocabulary):
            starts = segment.directory.start_of(words)
            slots = segment.slots_in(
                segment.parts(snapshot.transaction).tags(int(starts[0]), int(starts[-1]))
            )
            held = np.flatnonzero(np.diff(starts))
            firsts = starts[held] - starts[0]
            # An image's postings of one word are neighbours, so count where the slot changes.
            counted = np.empty(len(slots), np.bool_)
            counted[1:] = slots[1:] != slots[:-1]
            counted[firsts] = True
            if live.info.dead:
                counted &= ~live.dead.take(slots)
            counts[words[held]] += np.add.reduceat(counted, firsts, dtype=np.int32)
    return counts
