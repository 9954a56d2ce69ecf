"""An exception as a message that names the cause and the place, and what the scheduler is to do."""

import bdb
import contextlib
import errno
import os
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FrameType, ModuleType, TracebackType

from podfold import errors
from podfold.privacy import PrivateText, harmless, packed
from podfold.protocol.reports import Failure

MAX_MESSAGE_LENGTH = 6000
MOST_PUBLIC_FRAMES = 5
MEMORY_REMEDY = (
    "raise the memory in `mapper.resources`, `reducer.resources` or the task's pool, lower "
    "`shuffle.sortBuffer`, or let the job's code hold less at once"
)
_DISK_REMEDY = (
    "give the pods more ephemeral storage in `mapper.resources`, `reducer.resources` or the "
    "task's pool, or make tasks smaller with `splitSize` and `shuffle.partitions`; locally, point "
    "TMPDIR at more space"
)

# Common mistakes whose own message does not say what to do, by a part of that message.
_HINTS = {
    "BdbQuit": "A debugger was started, but a task has no terminal. Remove breakpoint(), or debug "
    "the job in one process with `podfold run --sample 100`.",
    "No module named": "Add the package to `requirements`, or set `image` to one that has it.",
    "podfold.engine.core.Values": "A key's values stream past once and are not a list. Start with "
    "`values = podfold.keep(values)` for len() and more passes, or `list(values)` if they are few.",
}

_NO_USERS_FRAME = (
    "No line of the job's code was running, so podfold or a library failed on something that the "
    "job gave it. Check the types of the keys and values at this place, and the functions and "
    "aggregators that get them. If they are right, report this as a bug in podfold, with the "
    "traceback that `podfold logs` shows after a run."
)
_NO_USERS_FRAME_IN_SYSTEM = (
    "The operating system refused a call of podfold's. Check the disk, the permissions and the "
    "limit on open files of the machine or the node; `podfold logs` shows the traceback."
)

_MAY_PASS = (errors.CorruptData, errors.DiskError, errors.DiskFull, errors.UserCodeError)

# The packages that podfold itself calls with a job's data.
_OWN_PACKAGES = frozenset(
    {"podfold", "boto3", "botocore", "datasketches", "lz4", "msgspec", "numpy", "pandas", "pyarrow"}
    | {"cryptography", "fastavro", "isal", "zstandard"}
)
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), "<frozen ")


@contextlib.contextmanager
def located(place: Callable[[], str]) -> Iterator[None]:
    """Say where an exception from this block happened, unless an inner block has."""
    try:
        yield
    except Exception as error:
        vars(error).setdefault("podfold_place", place)
        raise


def failure_of(
    attempt: str, error: BaseException, place: Callable[[], str] | None, files: Sequence[str] = ()
) -> Failure:
    """`files` are those that the task reads, for a public message that would name no place."""
    if isinstance(error, errors.CorruptData) and error.origin:
        return Failure(attempt, "lost", "CorruptData", printable(str(error)), lost=error.origin)
    if isinstance(error, errors.LostRecords):
        return Failure(attempt, "charged", error.reason, printable(str(error)), lost=error.url)
    if isinstance(error, MemoryError):
        return Failure(attempt, "charged", "OutOfMemory", f"out of memory; {MEMORY_REMEDY}")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Failure(attempt, "charged", "DiskFull", f"the disk is full; {_DISK_REMEDY}")
    text = explain(error, place)
    if files and text.public != text and not any(file in text.public for file in files):
        text = PrivateText(text, f"{text.public}\nThe task reads {errors.some_of(files, 3)}.")
    message = packed(text)
    if not isinstance(error, errors.JobError):
        if _repeats(error) or users_traceback(error):
            return Failure(attempt, "final" if _repeats(error) else "charged", "UserCode", message)
        reason = "Storage" if isinstance(error, OSError) else "UserCode"
        log = printable(_shortened("".join(traceback.format_exception(error))))
        return Failure(attempt, "charged", reason, message, log)
    if isinstance(error, errors.StoreUnavailable):
        return Failure(attempt, "unavailable", error.reason, message)
    if isinstance(error, _MAY_PASS):
        return Failure(attempt, "charged", error.reason, message)
    return Failure(attempt, "final", error.reason, message)


def explain(error: BaseException, place: Callable[[], str] | None = None) -> PrivateText:
    """Of a place, the public form has only what the place itself offers as a `PrivateText`."""
    ours = isinstance(error, errors.JobError)
    lines = [error.text if isinstance(error, errors.JobError) else _headline(error)]
    place = vars(error).get("podfold_place", place)
    if place is not None and (not ours or isinstance(error, errors.BadYield)):
        with contextlib.suppress(errors.JobError):  # Finding a line's number reads the file again.
            said = place()
            lines.append(said if isinstance(said, PrivateText) else PrivateText(said))
    if isinstance(error, errors.DamagedFile):
        lines.append(harmless("To read such files as far as they are sound, set `maxBadFiles`."))
    if not ours:
        hints = [harmless(hint) for sign, hint in _HINTS.items() if sign in lines[0]]
        advice = _NO_USERS_FRAME_IN_SYSTEM if isinstance(error, OSError) else _NO_USERS_FRAME
        advice = "" if hints else advice
        lines += [
            *hints,
            PrivateText(users_traceback(error) or advice, users_lines(error) or advice),
        ]
    return PrivateText(_joined(lines), _joined(line.public for line in lines))


def _joined(lines: Iterable[str]) -> str:
    return printable("\n".join(_shortened(line) for line in lines if line).rstrip())


def is_bad_code(error: BaseException) -> bool:
    """Whether the code is at fault, whichever record it was given."""
    return isinstance(error, ImportError | bdb.BdbQuit) or _is_undefined_name(error)


def _is_undefined_name(error: BaseException) -> bool:
    """A misspelt name, such as `lin` or `json.lodas`.

    A local or enclosing variable without a value is not one, since an odd record can cause that.
    """
    if isinstance(error, AttributeError):
        return isinstance(error.obj, ModuleType)
    return type(error) is NameError and "is not defined" in str(error)


def _repeats(error: BaseException) -> bool:
    """Whether another attempt would end alike.

    A misspelt name in an `except` block may not be reached again, if the first error passes.
    """
    return isinstance(error, bdb.BdbQuit) or (_is_undefined_name(error) and not error.__context__)


def summary(error: Exception) -> str:
    """An exception without its traceback, but with the line of the job's code that it came from."""
    return _headline(error)[:500] + _line_of(_users_frames(error))


def kind_of(error: Exception) -> str:
    """The same for all exceptions of one class from one line, whatever values they quote."""
    last = frames = _users_frames(error)
    while frames := frames and frames.tb_next:
        if _is_users(frames.tb_frame):
            last = frames
    return printable(type(error).__name__ + _line_of(last))


def users_traceback(error: BaseException) -> str:
    """The traceback from the job's first frame on. It is empty if the job's code has no frame."""
    # podfold turns a StopIteration into another error, whose cause has the job's frames.
    for each in (error, error.__cause__):
        if each is not None and ((frames := _users_frames(each)) or isinstance(each, SyntaxError)):
            return _shortened("".join(traceback.format_exception(None, each, frames)))
    return ""


def users_lines(error: BaseException) -> str:
    """Where the job's code was, without the messages that a traceback has."""
    frames = _users_frames(error) or (error.__cause__ and _users_frames(error.__cause__))
    lines = [
        f"  {frame.f_code.co_filename}, line {number}, in {frame.f_code.co_name}"
        for frame, number in traceback.walk_tb(frames or None)
        if _is_users(frame)
    ]
    return "\n".join(lines[:MOST_PUBLIC_FRAMES])


def printable(text: str) -> str:
    """Without the lone surrogates of undecodable bytes, which JSON cannot carry."""
    return text.encode(errors="backslashreplace").decode()


def _line_of(frames: TracebackType | None) -> str:
    return f" ({frames.tb_frame.f_code.co_filename}, line {frames.tb_lineno})" if frames else ""


def _headline(error: BaseException) -> PrivateText:
    name, text = type(error).__name__, str(error)  # A SyntaxError's has its file and line.
    number = error.errno if isinstance(error, OSError) else None
    public = f"{name}: {os.strerror(number)}" if number and number in range(256) else name
    return PrivateText(f"{name}: {text}" if text else name, public)


def _users_frames(error: BaseException) -> TracebackType | None:
    first = error.__traceback__
    while first and not _is_users(first.tb_frame):
        first = first.tb_next
    return first


def _is_users(frame: FrameType) -> bool:
    return is_users_code(frame.f_globals.get("__name__", ""), frame.f_code.co_filename)


def is_users_code(module: str, path: str) -> bool:
    if path.startswith(_STANDARD_LIBRARY) and "-packages" not in path:
        return False
    return module.partition(".")[0] not in _OWN_PACKAGES


def _shortened(text: str) -> str:
    return errors.shorten(text, MAX_MESSAGE_LENGTH // 2)
