"""What a command costs, with all the processes that it starts. Linux only."""

import contextlib
import ctypes
import os
import re
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Cost:
    wall_seconds: float
    cpu_seconds: float
    peak_mib: int  # of all its processes together; pages that they share count once for each
    process_peak_mib: int  # of its largest process


class Process(NamedTuple):
    parent: int
    cpu_seconds: float  # its own
    resident_kib: int
    peak_kib: int  # unlike getrusage's, without what its parent held before the fork


def process_table() -> dict[int, Process]:
    table = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            fields = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
            cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
            sizes = dict(re.findall(r"Vm(\w+):\s+(\d+)", Path("/proc", name, "status").read_text()))
            resident, peak = (int(sizes.get(each, 0)) for each in ("RSS", "HWM"))
            table[int(name)] = Process(int(fields[1]), cpu, resident, peak)
    return table


def _descendants(spared: set[int]) -> dict[int, Process]:
    table, found, parents = process_table(), {}, {os.getpid()}
    while children := {p for p, row in table.items() if row.parent in parents and p not in spared}:
        found |= {pid: table[pid] for pid in children}
        parents = children
    return found


def measure(command: list[str], folder: Path, environment: dict[str, str]) -> Cost:
    """Run a command in a folder, where its output goes to the file `log`.

    Orphans (Spark's JVM outlives its driver) are adopted and waited for. Nobody waits for Spark's
    Python workers, so the kernel's totals miss them: the processes are also sampled twice a
    second, and the larger of the two CPU sums counts.
    """
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    spared = set(_descendants(set()))  # such as a store that was started before
    sampled_cpu: dict[int, float] = {}
    totals_kib, peaks_kib = [0], [0]
    finished = threading.Event()

    def sample() -> None:
        while not finished.wait(0.5):
            tree = _descendants(spared)
            sampled_cpu.update({pid: each.cpu_seconds for pid, each in tree.items()})
            totals_kib.append(sum(each.resident_kib for each in tree.values()))
            peaks_kib.extend(each.peak_kib for each in tree.values())

    os.sync()  # or this run would pay for what the last one left to be written
    start = time.monotonic()
    with (folder / "log").open("wb") as log:
        child = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    threading.Thread(target=sample, daemon=True).start()
    _, status, usage = os.wait4(child.pid, 0)
    wall = time.monotonic() - start
    child.returncode = os.waitstatus_to_exitcode(status)
    usages = [usage]
    while orphans := [p for p, row in _descendants(spared).items() if row.parent == os.getpid()]:
        usages += [os.wait4(pid, 0)[2] for pid in orphans]
    finished.set()
    if child.returncode:
        raise RuntimeError(f"{command} failed:\n{(folder / 'log').read_text()[-3000:]}")
    return Cost(
        round(wall, 3),
        round(max(sum(u.ru_utime + u.ru_stime for u in usages), sum(sampled_cpu.values())), 2),
        max(totals_kib) >> 10,
        max(peaks_kib) >> 10,
    )
