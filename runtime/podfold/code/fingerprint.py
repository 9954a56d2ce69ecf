"""A fingerprint maps the name of each component to its version.

A name reads well in a message: "the file lib/helper.py". A version is equal wherever the component
is, so two pods agree on a file although its inode and its times differ.
"""

import functools
import hashlib
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Mapping, Sequence

import msgspec
import xxhash

from podfold.errors import JobError

Fingerprint = dict[str, str]

ABSENT = ""  # the version of a file or a variable that is not there
MAX_HASHED_BYTES = 1 << 20
_MOST_NAMED = 5

# The names of what a job is seen to use begin with these. Paths are absolute.
FILE, FOLDER, PROGRAM = "the file ", "the list of files in ", "the program "
VARIABLE, ALL_VARIABLES = "the environment variable ", "the list of environment variables"
TOO_MANY = "more files"  # stands for those that a process opened past its limit
IN_POOL = "in the pool "

# These differ from pod to pod. They say where a process runs, or a worker has set them for itself.
PER_POD = re.compile(
    r"HOSTNAME|(PODFOLD|KUBERNETES|NVIDIA)_.*|\w+_VISIBLE_DEVICES"
    r"|\w+_(SERVICE_(HOST|PORT\w*)|PORT_\d+_(TCP|UDP)\w*)"
    r"|OMP_NUM_THREADS|ARROW_DEFAULT_MEMORY_POOL"
)
# These describe a shell or a login. They count only if the job's own code asks for them by name.
_PER_SESSION = re.compile(
    r"_|PWD|OLDPWD|SHLVL|SHELL|PATH|HOME|USER|LOGNAME|MAIL|TMPDIR|TE?MP|COLUMNS|LINES|PS[0-9]"
    r"|DISPLAY|WINDOWID|STY|COLORTERM|LS_COLORS|PROMPT_COMMAND|\w+_SESSION_ID"
    r"|(TERM|SSH|XDG|TMUX|DBUS|GPG|VSCODE|WAYLAND|BASH|PYTEST|AWS|AZURE|GOOGLE)(_.*)?"
)


class Observed(msgspec.Struct, frozen=True):
    """A run's tasks must agree on what is `strict`. What is `loose` only a later run compares.

    Loose are the things that may differ between pods, or that the job may be changing itself.
    """

    strict: Fingerprint = {}
    loose: Fingerprint = {}

    @property
    def both(self) -> Fingerprint:
        return self.loose | self.strict

    def renamed(self, rename: Callable[[str], str]) -> "Observed":
        parts = self.strict, self.loose
        return Observed(*({rename(name): each[name] for name in each} for each in parts))

    def only(self, wanted: Callable[[str], bool]) -> "Observed":
        parts = self.strict, self.loose
        return Observed(*({name: each[name] for name in filter(wanted, each)} for each in parts))


class CodeChanged(JobError):
    """Two parts of one run would have been computed by different code."""

    reason = "CodeChanged"
    cause = None

    @classmethod
    def of(cls, names: Sequence[str]) -> "CodeChanged":
        return cls(
            f"{in_words(names)} changed while the job ran, and one run must use one version; run "
            "the job again, and change nothing that it uses until it has ended"
        )


def differences(earlier: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """A component that only one side has is no difference: the other may never have used it."""
    return sorted(name for name, version in now.items() if earlier.get(name, version) != version)


def changes(earlier: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Between runs, a component that only one side has is a difference too."""
    names = earlier.keys() | now.keys()
    return sorted(name for name in names if earlier.get(name, ABSENT) != now.get(name, ABSENT))


def in_words(names: Sequence[str]) -> str:
    shown = [*names[:_MOST_NAMED]]
    if len(names) > _MOST_NAMED:
        shown.append(f"{len(names) - _MOST_NAMED:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def digest(value: object) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(msgspec.to_builtins(value, order="sorted")).encode())


def named(kind: str, subject: str) -> str:
    """The escapes let JSON carry any file's name."""
    return kind + os.fsencode(subject).replace(b"\\", b"\\\\").decode(errors="backslashreplace")


def in_pool(pool: str, name: str = "") -> str:
    """A pool with its own `podTemplate` has its own packages, variables and files."""
    return f"{IN_POOL}{pool}, {name}"


def subject_of(name: str, kind: str) -> str | None:
    """The reverse of `named`, or None for a component of another kind."""
    if not name.startswith(kind):
        return None
    return os.fsdecode(name.removeprefix(kind).encode().decode("unicode_escape").encode("latin-1"))


def is_observed(name: str) -> bool:
    """Whether `version_now` knows it. The archive's files have relative paths."""
    return name.startswith((f"{FILE}/", FOLDER, PROGRAM, VARIABLE, ALL_VARIABLES, TOO_MANY))


def version_now(name: str, variables: Mapping[str, str]) -> str:
    if path := subject_of(name, FILE):
        return file_version(path)
    if path := subject_of(name, FOLDER):
        return digest(sorted(os.listdir(path))) if os.access(path, os.R_OK | os.X_OK) else ABSENT
    if program := subject_of(name, PROGRAM):
        return file_version(shutil.which(program, path=variables.get("PATH")) or "")
    if name == ALL_VARIABLES:
        return digest(sorted(filter(is_lasting, variables)))
    variable = subject_of(name, VARIABLE) or ""
    return digest(variables[variable]) if variable in variables else ABSENT


def is_lasting(variable: str) -> bool:
    return not (PER_POD.fullmatch(variable) or _PER_SESSION.fullmatch(variable))


def file_version(path: str, *, by_content: bool = False) -> str:
    """A digest of the content. A large file is known by its size and its time, to stay quick."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return ABSENT
        if status.st_size > MAX_HASHED_BYTES and not by_content:
            return f"{status.st_size}-{status.st_mtime_ns}"
        # File times are coarse, so a file that has just changed may change again and keep them.
        if time.time() - status.st_ctime < 2:
            return _content_digest(path)
        return _remembered_digest(path, status.st_ino, status.st_ctime_ns)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return ABSENT


def _content_digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


@functools.lru_cache(maxsize=4096)
def _remembered_digest(path: str, inode: int, changed_ns: int) -> str:
    return _content_digest(path)
