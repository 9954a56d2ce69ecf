"""What a process does once before it forks slots, so that each of them need not do it again.

None of it is the job's code, whose crashes the worker must survive.
"""

import gc
import importlib
import os
import sys

from podfold.code import declared
from podfold.spec import JobSpec

_ARROW_MODULES = {
    "csv": "pyarrow.csv",
    "orc": "pyarrow.orc",
    **dict.fromkeys(["parquet", "delta", "iceberg"], "pyarrow.parquet"),
}


def preload(spec: JobSpec, slots: int) -> None:
    # A slot has one core. numpy and Arrow would start a thread for each of the machine's.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    _reuse_freed_memory()
    if slots > 1:
        # Arrow starts its threads at first use. Its allocator's one thread is safe across a fork.
        for module in shared_modules(spec):
            importlib.import_module(module)
    declared.of_packages(sys.path)  # It remembers what it has read of each package.
    gc.freeze()  # A fork's collector would write to these objects, and so copy their pages.


def _reuse_freed_memory() -> None:
    """Otherwise the kernel clears new pages for each batch, which takes a tenth of the time."""
    # Arrow's own allocator gives pages back within moments, and takes them again 2 MiB at a time.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # glibc keeps up to twice the largest block that was freed so far: see M_MMAP_THRESHOLD in
    # mallopt(3). Unlike a call of that function, this leaves the limit free to rise.
    bytes(8 << 20)


def shared_modules(spec: JobSpec) -> list[str]:
    """The modules of Arrow that the job's formats need."""
    if spec.requirements:  # They may hold another Arrow or numpy, which a slot must then import.
        return []
    inputs = spec.inputs.values()
    formats: set[str] = {spec.output.format, *(each.format for each in inputs)}
    formats |= {table.format for table in spec.output.tables.values()}
    modules = {_ARROW_MODULES[format] for format in formats & _ARROW_MODULES.keys()}
    if any(each.types or each.format in _ARROW_MODULES for each in inputs):
        modules.add("pyarrow.compute")
    return sorted(modules)
