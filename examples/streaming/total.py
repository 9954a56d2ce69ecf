#!/usr/bin/env python3
"""A combiner and reducer: the lines come sorted by word, and each word's counts are added up."""

import itertools
import sys

pairs = (line.split(b"\t") for line in sys.stdin.buffer)
for word, group in itertools.groupby(pairs, lambda pair: pair[0]):
    sys.stdout.buffer.write(b"%b\t%d\n" % (word, sum(int(count) for _, count in group)))
