"""What a command costs, with all the processes that it starts. It needs Linux and `perf`."""

import contextlib
import ctypes
import os
import re
import resource
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

PR_SET_CHILD_SUBREAPER = 36
SECONDS = {"ns": 1e-9, "msec": 1e-3}  # for each of perf's units
# A command's prefix. Ray asks the clouds' metadata addresses by itself, and Daft reports its use.
ONLY_LOOPBACK = [
    *("unshare", "--net", "--map-root-user"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
]


@dataclass(frozen=True)
class Cost:
    wall_seconds: float
    cpu_seconds: float
    peak_mib: int  # of all its processes together; pages that they share count once
    process_peak_mib: int  # of its largest process


class Process(NamedTuple):
    parent: int
    cpu_seconds: float  # its own


def process_table() -> dict[int, Process]:
    table = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            fields = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
            cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
            table[int(name)] = Process(int(fields[1]), cpu)
    return table


def _kib(pid: int, file: str, field: str) -> int:
    """One of a process's sizes, or 0 if it has ended."""
    with contextlib.suppress(OSError):
        if found := re.search(rf"^{field}:\s+(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.M):
            return int(found[1])
    return 0


def _descendants(spared: set[int]) -> dict[int, Process]:
    table, found, parents = process_table(), {}, {os.getpid()}
    while children := {p for p, row in table.items() if row.parent in parents and p not in spared}:
        found |= {pid: table[pid] for pid in children}
        parents = children
    return found


def _wait(pid: int, peaks_kib: list[int]) -> int:
    """Its exit code. Samples miss a short process's peak, so note the kernel's exact record too.

    That covers the descendants that it waited for, but a child inherits ours, which means nothing.
    """
    _, status, usage = os.wait4(pid, 0)
    if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        peaks_kib.append(usage.ru_maxrss)
    return os.waitstatus_to_exitcode(status)


def measure(command: list[str], folder: Path, environment: dict[str, str]) -> Cost:
    """Run a command in a folder, where its output goes to the file `log`.

    `perf` counts the CPU time, since `wait4` misses processes that nobody waits for, such as
    Spark's and Ray's workers. Orphans, such as Spark's JVM, are adopted and waited for.
    """
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    spared = set(_descendants(set()))  # such as a store that was started before
    totals_kib, peaks_kib = [0], [0]
    finished = threading.Event()

    def sample() -> None:
        while not finished.wait(0.5):
            tree = _descendants(spared).keys() - {child.pid}
            totals_kib.append(sum(_kib(pid, "smaps_rollup", "Pss") for pid in tree))
            peaks_kib.extend(_kib(pid, "status", "VmHWM") for pid in tree)

    counts = folder / "perf.csv"
    perf = ["perf", "stat", "--event=duration_time,task-clock", "-x,", f"--output={counts}", "--"]
    os.sync()  # or this run would pay for what the last one left to be written
    with (folder / "log").open("wb") as log:
        child = subprocess.Popen(
            [*perf, *command],
            cwd=folder,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    threading.Thread(target=sample, daemon=True).start()
    child.returncode = _wait(child.pid, peaks_kib)
    while orphans := [p for p, row in _descendants(spared).items() if row.parent == os.getpid()]:
        for pid in orphans:
            _wait(pid, peaks_kib)
    finished.set()
    if child.returncode:
        raise RuntimeError(f"{command} failed:\n{(folder / 'log').read_text()[-3000:]}")
    wall, cpu = (line.split(",") for line in counts.read_text().splitlines()[-2:])
    return Cost(
        round(float(wall[0]) * SECONDS[wall[1]], 3),
        round(float(cpu[0]) * SECONDS[cpu[1]], 3),
        max(totals_kib) >> 10,
        max(peaks_kib) >> 10,
    )
