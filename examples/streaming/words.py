#!/usr/bin/env python3
"""A mapper: each word of each line, with a count of 1."""

import sys

for line in sys.stdin.buffer:
    sys.stdout.buffer.writelines(word + b"\t1\n" for word in line.split())
