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

from podfold.errors import Conflict, ManifestError, UserCodeError
from podfold.protocol.run import CONFIG_MAP_FOLDER, PACKAGES_ARCHIVE, Pod, Run
from podfold.store import Store
from podfold.store.routing import local_path
from podfold.tasks.folders import Folders

_VERSION, _CONFIRMED = ".version", ".confirmed"  # beside a side file, in the pod's folder for it


def code_folder(run: Run, pod: Pod) -> Path:
    """The ConfigMap's files, or locally the manifest's neighbours."""
    return Path(run.local_folder or (CONFIG_MAP_FOLDER if run.spec.config_map else pod.work_folder))


def enter(run: Run, pod: Pod) -> list[str]:
    """Returns the libraries that it has put on Python's path, after the working directory."""
    folder = code_folder(run, pod)
    os.chdir(folder)
    packages = [str(archive) for archive in folder.glob(PACKAGES_ARCHIVE)]
    installed = [str(_install(run, pod))] if run.spec.requirements else []
    sys.path[:0] = [str(folder), *packages, *installed]
    for each in installed:
        site.addsitedir(each)
    importlib.invalidate_caches()
    return packages + installed


def side_files(run: Run, pod: Pod, store: Store) -> dict[str, Path]:
    return {name: _side_file(name, run, pod, store) for name in run.spec.files}


def _side_file(name: str, run: Run, pod: Pod, store: Store) -> Path:
    """A pod downloads an object once, and reads a file where it lies. It notes which version."""
    url, folder = run.spec.files[name], _side_folder(name, pod)
    remote = url.startswith("s3://")
    # A download keeps its suffix, since libraries go by it.
    filename = url.rpartition("/")[2].lstrip(".") or "file"

    def take(unfinished: Path) -> None:
        if (file := store.stat(url)) is None:
            raise ManifestError(f"there is no file {url}; point `files.{name}` at one file")
        (unfinished / _VERSION).write_text(file.etag, encoding="utf-8")
        if remote:
            with store.open(url, etag=file.etag) as source, open(unfinished / filename, "wb") as to:
                shutil.copyfileobj(source, to, 1 << 20)

    make_once(folder, take)
    return folder / filename if remote else Path(local_path(run, url))


def confirm_side_files(run: Run, pod: Pod, store: Store) -> None:
    """Before a task's work counts: all of a run's tasks must have read the same side files.

    The first pod to finish a task pins its versions in scratch, for the others to compare with.
    """
    for name, url in run.spec.files.items():
        folder = _side_folder(name, pod)
        version = (folder / _VERSION).read_text(encoding="utf-8")
        if not url.startswith("s3://") and ((now := store.stat(url)) and now.etag) != version:
            raise Conflict.changed(url)
        if not (folder / _CONFIRMED).exists():
            pin = f"{run.scratch_url}/files/{folder.name}"
            try:
                store.put(pin, version.encode(), if_absent=True)
            except Conflict:
                if store.read(pin).decode() != version:
                    raise Conflict.changed(url) from None
            (folder / _CONFIRMED).touch()


def _side_folder(name: str, pod: Pod) -> Path:
    return Folders(pod).files / _digest([name])


def _install(run: Run, pod: Pod) -> Path:
    requirements, root = run.spec.requirements, Folders(pod).requirements
    if run.local_folder is not None:  # A machine keeps them from run to run.
        cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        root = Path(cache, "podfold", "requirements")

    def pip(folder: Path) -> None:
        listed = folder / ".requirements"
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
            raise UserCodeError(  # Tried again, since an index may fail for a moment.
                "pip cannot install `requirements`; correct them, or build an image that has "
                f"them and set `image`:\n{done.stdout[-1500:].strip()}"
            )

    # A wheel beside the manifest may be built again under the same name.
    wheels = [f"{os.stat(each).st_mtime_ns}" for each in requirements if os.path.isfile(each)]
    return make_once(root / _digest([sys.version, *requirements, *wheels]), pip)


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
