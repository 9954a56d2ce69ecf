"""What a job's code finds around it: its working directory, side files and requirements."""

import fcntl
import importlib
import os
import re
import shutil
import site
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from podfold.code import archive, declared
from podfold.code.fingerprint import FILE, Fingerprint, digest, named
from podfold.errors import ManifestError, StoreUnavailable, UserCodeError
from podfold.privacy import harmless
from podfold.protocol.pieces import Entry
from podfold.protocol.run import CONFIG_MAP_FOLDER, Pod, Run
from podfold.spec.urls import scheme_of
from podfold.store import Store
from podfold.store.routing import local_path
from podfold.tables.splits.listing import check_side_file
from podfold.tables.splits.outputs import Uncommitted

# The same in every process, so that values of the code's own classes can be unpickled.
INLINE_MODULE = "podfold_job"
_VERSION = ".version"  # beside the copy of the archive, or of a side file


@dataclass(frozen=True)
class Surroundings:
    folder: Path  # the working directory, which is a copy of the archive
    libraries: list[str]  # where `requirements` are, if there are any
    side_files: dict[str, Path]
    versions: Fingerprint  # of the archive and the side files, as the pod took them


def enter(run: Run, pod: Pod, store: Store) -> Surroundings:
    """Changes this process's working directory and import path to the job's."""
    code = make_once(Path(pod.work_folder, "code"), partial(_copy_code, run))
    folder, versions = code / "job", msgspec.json.decode((code / _VERSION).read_bytes())
    os.chdir(folder)
    libraries = [str(_install(run, pod, versions))] if run.spec.requirements else []
    sys.path[:] = [str(folder), str(code / "inline"), *libraries, *import_path(run)]
    for each in libraries:
        site.addsitedir(each)
    importlib.invalidate_caches()
    side_files = {name: _side_file(name, run, pod, store) for name in run.spec.files}
    for name, url in run.spec.files.items():
        version = (_side_folder(name, pod) / _VERSION).read_text(encoding="utf-8")
        versions[declared.side_file_name(url)] = version
    return Surroundings(folder, libraries, side_files, versions)


def import_path(run: Run) -> list[str]:
    """`python -m` may have put the manifest's folder on it, which a pod would not have."""
    return [each for each in sys.path if each and each != run.local_folder]


def code_files(run: Run) -> archive.Files:
    has_config_map = run.spec.config_map is not None
    if run.local_folder is not None:
        return archive.files_of(run.spec, Path(run.local_folder), as_config_map=has_config_map)
    return archive.mounted(Path(CONFIG_MAP_FOLDER)) if has_config_map else {}


def _copy_code(run: Run, code: Path) -> None:
    folder, inline = code / "job", code / "inline"
    folder.mkdir()
    archive.unpack(code_files(run), folder)
    copies = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    (code / _VERSION).write_bytes(msgspec.json.encode(declared.of_archive(copies)))
    if run.spec.code is not None:  # A pool's processes import it, unless they are forked.
        inline.mkdir()
        (inline / f"{INLINE_MODULE}.py").write_text(run.spec.code, "utf-8", "backslashreplace")


def _side_file(name: str, run: Run, pod: Pod, store: Store) -> Path:
    """A pod downloads objects once, and reads files where they lie. It notes which version."""
    url, folder = run.spec.files[name], _side_folder(name, pod)
    remote = scheme_of(url).is_remote
    # A download keeps its suffix, since libraries go by it.
    filename = url.rstrip("/").rpartition("/")[2].lstrip(".") or "file"

    def take(unfinished: Path) -> None:
        if not (files := side_entries(store, url)):
            raise ManifestError(
                f"there is no file {url}; point `files.{name}` at a file, or a folder with files"
            )
        try:
            check_side_file(store, url)
        except Uncommitted as error:
            raise StoreUnavailable(str(error)) from None
        if files != side_entries(store, url):
            raise StoreUnavailable(f"{url} is being written")
        (unfinished / _VERSION).write_text(_version_of(files), encoding="utf-8")
        for path, file in files.items() if remote else ():
            if ".." in path.split("/") or path.startswith("/"):
                raise ManifestError(f"{file.url} has a name that no file can have; rename it")
            copy = unfinished / filename / path
            copy.parent.mkdir(parents=True, exist_ok=True)
            with store.open(file.url, etag=file.etag) as source, copy.open("wb") as to:
                shutil.copyfileobj(source, to, 1 << 20)

    make_once(folder, take)
    return folder / filename if remote else Path(local_path(run, url))


def side_file_versions(store: Store, urls: Iterable[str]) -> Fingerprint:
    return {declared.side_file_name(url): _version_of(side_entries(store, url)) for url in urls}


def side_entries(store: Store, url: str) -> dict[str, Entry]:
    """A folder's files by their paths in it, or the one file under the empty path."""
    if not url.endswith("/") and (file := store.stat(url)):
        return {"": file}
    folder = url.rstrip("/")
    return {
        file.url.removeprefix(f"{folder}/"): file
        for file in store.list(folder)
        # Some tools mark a folder with an empty object, and Python adds caches to one it imports.
        # What podfold keeps in an output changes while the output does not.
        if not re.search("/$|/__pycache__/|/_podfold/", file.url.removeprefix(folder))
    }


def _version_of(files: dict[str, Entry]) -> str:
    """Without the ctime, which a new hard link or `chmod` moves while a job runs."""
    return digest(sorted((path, file.etag) for path, file in files.items()))


def _side_folder(name: str, pod: Pod) -> Path:
    return Path(pod.work_folder, "files", digest(name))


def cached_libraries(run: Run, versions: Fingerprint) -> list[str]:
    """Where a local run's requirements are, or will be. `versions` are those of its archive."""
    return [str(_cache() / _requirements_name(run, versions))] if run.spec.requirements else []


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "podfold")


def _cache() -> Path:
    """A machine keeps requirements from run to run."""
    return cache_folder() / "requirements"


def _requirements_name(run: Run, versions: Fingerprint) -> str:
    # A wheel beside the manifest may be built again under the same name.
    wheels = (named(FILE, os.path.normpath(each)) for each in run.spec.requirements)
    return digest([sys.version, *run.spec.requirements, *(versions.get(w, "") for w in wheels)])


def _install(run: Run, pod: Pod, versions: Fingerprint) -> Path:
    def pip(folder: Path) -> None:
        listed = folder / ".requirements"
        listed.write_text("\n".join(run.spec.requirements), encoding="utf-8")
        options = ["--quiet", "--no-input", "--disable-pip-version-check", "--retries=2"]
        command = [sys.executable, "-P", "-m", "pip", "install", *options]
        done = subprocess.run(
            [*command, f"--target={folder}", f"--requirement={listed}"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        if done.returncode:
            message = (
                "pip cannot install `requirements`; correct them, or build an image that has "
                f"them and set `image`:\n{done.stdout[-1500:].strip()}"
            )
            raise UserCodeError(harmless(message))  # Tried again, since an index may fail briefly.

    root = Path(pod.work_folder, "requirements") if run.local_folder is None else _cache()
    return make_once(root / _requirements_name(run, versions), pip)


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
