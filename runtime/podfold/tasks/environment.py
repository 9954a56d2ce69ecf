"""What a job's code finds around it: its working directory, side files and requirements."""

import fcntl
import hashlib
import importlib
import os
import shutil
import site
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from podfold.errors import JobError
from podfold.protocol.run import CONFIG_MAP_FOLDER, Pod, Run
from podfold.store import Store
from podfold.store.routing import local_path
from podfold.tasks.folders import Folders


def code_folder(run: Run, pod: Pod) -> Path:
    """The ConfigMap's files, or locally the manifest's neighbours."""
    return Path(run.local_folder or (CONFIG_MAP_FOLDER if run.spec.config_map else pod.work_folder))


def enter(run: Run, pod: Pod) -> None:
    folder = code_folder(run, pod)
    os.chdir(folder)
    if run.spec.requirements:
        installed = str(_install(run, pod))
        sys.path.insert(0, installed)
        site.addsitedir(installed)
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()


def side_files(run: Run, pod: Pod, store: Store) -> dict[str, Path]:
    return {name: _side_file(name, run, pod, store) for name in run.spec.files}


def _side_file(name: str, run: Run, pod: Pod, store: Store) -> Path:
    url = run.spec.files[name]
    if store.stat(url) is None:
        raise JobError(f"there is no file {url}; correct files.{name}")
    if not url.startswith("s3://"):
        return Path(local_path(run, url))
    # The file keeps its suffix, since libraries go by it.
    filename = url.rpartition("/")[2].lstrip(".") or "file"

    def download(folder: Path) -> None:
        with store.open(url) as source, (folder / filename).open("wb") as sink:
            shutil.copyfileobj(source, sink, 1 << 20)

    return make_once(Folders(pod).files / _digest([url]), download) / filename


def _install(run: Run, pod: Pod) -> Path:
    requirements, root = run.spec.requirements, Folders(pod).requirements
    if run.local_folder is not None:  # A machine keeps them from run to run.
        cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        root = Path(cache, "podfold", "requirements")

    def pip(folder: Path) -> None:
        listed = folder / "requirements.txt"
        listed.write_text("\n".join(requirements), encoding="utf-8")
        options = ["--quiet", "--no-input", "--disable-pip-version-check", "--retries=2"]
        command = [sys.executable, "-P", "-m", "pip", "install", *options]
        done = subprocess.run(
            [*command, f"--target={folder}", f"--requirement={listed}"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        if done.returncode:
            raise JobError(
                "pip cannot install `requirements`; correct them, or build an image that has "
                f"them and set `image`:\n{done.stdout[-1500:].strip()}"
            )

    return make_once(root / _digest([sys.version, *requirements]), pip)


def make_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """The first of a pod's processes to get here fills the folder, and the others wait for it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            unfinished = folder.with_suffix(".unfinished")
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            fill(unfinished)
            unfinished.rename(folder)
    return folder


def _digest(texts: list[str]) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:16]
