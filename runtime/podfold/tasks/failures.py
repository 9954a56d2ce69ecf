"""An exception as a message that names the cause and the place, and what the scheduler is to do."""

import contextlib
import errno
import traceback
from collections.abc import Callable, Iterator
from types import TracebackType

from podfold import errors
from podfold.protocol.tasks import Failure
from podfold.tasks.attempt import printable

MAX_MESSAGE_LENGTH = 6000
MEMORY_REMEDY = (
    "raise `mapper.resources` or `reducer.resources` (memory), lower `shuffle.sortBuffer`, or let "
    "the job's code hold less at once"
)
_DISK_REMEDY = (
    "give the pods more ephemeral storage in `mapper.resources` or `reducer.resources`, or make "
    "tasks smaller with `splitSize` and `shuffle.partitions`; locally, point TMPDIR at more space"
)

# Common mistakes whose own message does not say what to do, by a part of that message.
_HINTS = {
    "No module named": "Add the package to `requirements`, or set `image` to one that has it.",
    "podfold.engine.core.Values": "A key's values stream past once and are not a list. Start with "
    "`values = podfold.keep(values)` for len() and more passes, or `list(values)` if they are few.",
}

_MAY_PASS = (errors.CorruptData, errors.DiskFull, errors.UserCodeError)


@contextlib.contextmanager
def located(place: Callable[[], str]) -> Iterator[None]:
    """Say where an exception from this block happened, unless an inner block has."""
    try:
        yield
    except Exception as error:
        vars(error).setdefault("podfold_place", place)
        raise


def failure_of(attempt: str, error: BaseException, place: Callable[[], str] | None) -> Failure:
    if isinstance(error, errors.CorruptData) and error.origin:
        return Failure(attempt, "lost", "CorruptData", printable(str(error)), lost=error.origin)
    if isinstance(error, MemoryError):
        return Failure(attempt, "charged", "OutOfMemory", f"out of memory; {MEMORY_REMEDY}")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Failure(attempt, "charged", "DiskFull", f"the disk is full; {_DISK_REMEDY}")
    message = explain(error, place)
    if not isinstance(error, errors.JobError):
        return Failure(attempt, "charged", "UserCode", message)
    if isinstance(error, errors.StoreUnavailable):
        return Failure(attempt, "unavailable", error.reason, message)
    if isinstance(error, _MAY_PASS):
        return Failure(attempt, "charged", error.reason, message)
    return Failure(attempt, "final", error.reason, message)


def explain(error: BaseException, place: Callable[[], str] | None = None) -> str:
    ours = isinstance(error, errors.JobError)
    lines = [str(error) if ours else _headline(error)]
    place = vars(error).get("podfold_place", place)
    if place is not None and (not ours or isinstance(error, errors.BadYield)):
        with contextlib.suppress(errors.JobError):  # Finding a line's number reads the file again.
            lines.append(place())
    if not ours:
        lines += [hint for sign, hint in _HINTS.items() if sign in lines[0]]
        lines.append("".join(traceback.format_exception(None, error, _users_frames(error))))
    return printable("\n".join(map(_shortened, lines)).rstrip())


def summary(error: Exception) -> str:
    """An exception without its traceback, but with the line of the job's code that it came from."""
    frame = traceback.extract_tb(_users_frames(error), limit=1)[0]
    return f"{_headline(error)[:500]} ({frame.filename}, line {frame.lineno})"


def _headline(error: BaseException) -> str:
    text = str(error)  # A SyntaxError's has its file and line.
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _users_frames(error: BaseException) -> TracebackType | None:
    """From the first frame that is not podfold's. A fault of podfold's own keeps them all."""
    first: TracebackType | None = error.__traceback__
    while first and first.tb_frame.f_globals.get("__name__", "").startswith(
        ("podfold.", "importlib", "contextlib")
    ):
        first = first.tb_next
    return first if first or isinstance(error, SyntaxError) else error.__traceback__


def _shortened(text: str) -> str:
    keep = MAX_MESSAGE_LENGTH // 4
    return text if len(text) <= 2 * keep else f"{text[:keep]}\n...\n{text[-keep:]}"
