"""The temporary folder that stands in for a pod's disk."""

import contextlib
import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

PREFIX = "podfold-run-"


@contextlib.contextmanager
def work_folder() -> Iterator[str]:
    """A killed run cannot remove its folder, so each run removes those that nobody has locked."""
    for path in Path(tempfile.gettempdir()).glob(f"{PREFIX}*/lock"):
        with contextlib.suppress(OSError), path.open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(path.parent)
    with (
        tempfile.TemporaryDirectory(prefix=PREFIX) as folder,
        Path(folder, "new").open("w") as lock,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        Path(folder, "new").rename(Path(folder, "lock"))  # Others never see it unlocked.
        yield folder
