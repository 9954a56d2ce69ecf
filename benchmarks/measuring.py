"""What a command costs, with all the processes that it starts. Linux only."""

import contextlib
import ctypes
import os
import resource
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Cost:
    wall_seconds: float
    cpu_seconds: float
    peak_mib: int  # of all its processes together; pages that they share count once for each
    process_peak_mib: int  # of its largest process


def process_table() -> dict[int, tuple[int, float, int]]:
    """Each process's parent, own CPU seconds and resident bytes."""
    table = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            fields = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
            cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
            table[int(name)] = (int(fields[1]), cpu, int(fields[21]) * resource.getpagesize())
    return table


def _descendants(spared: set[int]) -> dict[int, tuple[int, float, int]]:
    table, found, parents = process_table(), {}, {os.getpid()}
    while children := {p for p, row in table.items() if row[0] in parents and p not in spared}:
        found |= {pid: table[pid] for pid in children}
        parents = children
    return found


def measure(command: list[str], folder: Path, environment: dict[str, str]) -> Cost:
    """Run a command in a folder, where its output goes to the file `log`.

    Orphans (Spark's JVM outlives its driver) are adopted and waited for. Nobody waits for Spark's
    Python workers, so the kernel's totals miss them: the processes are also sampled five times a
    second, and the larger of the two CPU sums counts.
    """
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    spared = set(_descendants(set()))  # such as a store that was started before
    sampled_cpu: dict[int, float] = {}
    sampled_bytes = [0]
    finished = threading.Event()

    def sample() -> None:
        while not finished.wait(0.2):
            tree = _descendants(spared)
            sampled_cpu.update({pid: cpu for pid, (_, cpu, _) in tree.items()})
            sampled_bytes.append(sum(resident for _, _, resident in tree.values()))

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
    while orphans := [p for p, row in _descendants(spared).items() if row[0] == os.getpid()]:
        usages += [os.wait4(pid, 0)[2] for pid in orphans]
    finished.set()
    if child.returncode:
        raise RuntimeError(f"{command} failed:\n{(folder / 'log').read_text()[-3000:]}")
    largest = max(each.ru_maxrss for each in usages) << 10
    return Cost(
        round(wall, 3),
        round(max(sum(u.ru_utime + u.ru_stime for u in usages), sum(sampled_cpu.values())), 2),
        max(*sampled_bytes, largest) >> 20,
        largest >> 20,
    )
