"""A file system as a store.

A file is written under a unique name in `_podfold/uploads/` and then linked to its own name.
`link` fails if that name exists, which is the conditional write that the commit rests on.
"""

import contextlib
import errno
import fcntl
import io
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

from podfold.errors import (
    Conflict,
    DiskError,
    DiskFull,
    JobError,
    NotFound,
    StoreError,
    StoreUnavailable,
)
from podfold.protocol.pieces import Entry
from podfold.protocol.products import Upload
from podfold.store.committing import UPLOADS, Writer
from podfold.store.staging import StagingStore

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

# Faults of a disk, a mount or a busy machine, which another try may not meet.
_PASSING = errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.ENOTCONN
# These name another file in each process.
_DESCRIPTOR = re.compile(r"/dev/stdin|/(dev|proc/self)/fd/[0-9]+")


def etag_of(status: os.stat_result) -> str:
    return f"{status.st_ino:x}-{status.st_size:x}-{status.st_mtime_ns:x}"


@contextlib.contextmanager
def _explained(action: str, url: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"cannot {action} {url}: {error.strerror}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(f"{message}; free some space or use a larger volume") from None
        if error.errno in (errno.ESTALE, errno.ETIMEDOUT):
            raise StoreUnavailable(message) from None
        if error.errno in _PASSING:
            raise DiskError(f"{message}; if that keeps happening, check the volume") from None
        kind = NotFound if error.errno == errno.ENOENT else StoreError
        raise kind(f"{message}; check the path and its permissions") from None


def _not_a_file(url: str) -> JobError:
    return JobError(
        f"{url} is a pipe, a device or an open descriptor, which tasks cannot read in pieces or "
        "more than once; save its content in a file, and name that"
    )


def _open_regular(path: str, flags: int) -> int:
    """Without O_NONBLOCK, opening a named pipe would wait for a writer."""
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    if _is_special(os.fstat(descriptor)) and path != os.devnull:
        os.close(descriptor)
        raise _not_a_file(path)
    return descriptor


def _is_special(status: os.stat_result) -> bool:
    return stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


class FileStore(StagingStore):
    def __init__(self, locate: Callable[[str], str] = str) -> None:
        """`locate` gives a URL's path on this machine."""
        self._locate = locate

    def stat(self, url: str) -> Entry | None:
        with _explained("read", url), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            status = os.stat(self._locate(url))
            if _DESCRIPTOR.fullmatch(url) or (_is_special(status) and url != os.devnull):
                raise _not_a_file(url)
            if not stat.S_ISDIR(status.st_mode):
                return Entry(url, status.st_size, etag_of(status), changed_ns=status.st_ctime_ns)
        return None

    def list(self, folder: str) -> Iterator[Entry]:
        for found in self.list_level(folder):
            yield from self.list(found) if isinstance(found, str) else [found]

    def list_level(self, folder: str) -> Iterator[Entry | str]:
        folder = folder.rstrip("/")
        found = []
        with _explained("list", folder), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            found = [*os.scandir(self._locate(f"{folder}/"))]
        for item in found:
            url = f"{folder}/{item.name}"
            if item.is_dir(follow_symlinks=False):
                if not url.endswith(f"/{UPLOADS}"):
                    yield f"{url}/"
                continue
            # A broken link, or one to a folder, is listed as itself: reading it then fails, which
            # is better than leaving data out unnoticed or walking out of the folder. For the same
            # reason a pipe must not look like an empty file, which nobody would open.
            with _explained("list", url), contextlib.suppress(FileNotFoundError):
                status = item.stat(follow_symlinks=item.is_file())
                size = 1 if _is_special(status) else status.st_size
                yield Entry(url, size, etag_of(status), changed_ns=status.st_ctime_ns)

    def open(
        self, url: str, start: int = 0, end: int | None = None, *, etag: str | None = None
    ) -> BinaryIO:
        with _explained("read", url):
            file = io.FileIO(self._locate(url), opener=_open_regular)
            return io.BufferedReader(_Range(url, file, start, end, etag))

    def put(
        self, url: str, data: bytes, *, if_absent: bool = False, if_match: str | None = None
    ) -> str:
        with self.create(url, "put") as writer:
            writer.write(data)
            upload = writer.finish()
        staged, path = self._locate(upload.handle), self._locate(url)
        with _explained("write", url):
            try:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                if if_absent:
                    self.publish(upload)
                    return upload.tags[0]
                with _held(path, if_match):
                    os.replace(staged, path)
                _sync_folder(path)
                return upload.tags[0]
            finally:
                _unlink(staged)

    def delete(self, url: str, *, if_match: str | None = None) -> None:
        path = self._locate(url)
        with contextlib.suppress(Conflict), _explained("remove", url), _held(path, if_match):
            _unlink(path)

    def remove_folder(self, folder: str) -> None:
        def unless_raced(call: object, path: str, raised: tuple[Any, ...]) -> None:
            # An attempt that is being cancelled may still remove or add a file.
            if getattr(raised[1], "errno", None) not in (errno.ENOENT, errno.ENOTEMPTY):
                raise raised[1]

        with _explained("remove", folder):
            shutil.rmtree(self._locate(folder), onerror=unless_raced)

    def prune(self, folder: str, *, subfolders: bool) -> None:
        with contextlib.suppress(JobError):
            top = self._locate(folder)
            for path in (each[0] for each in os.walk(top, topdown=False)) if subfolders else [top]:
                with contextlib.suppress(OSError):
                    os.rmdir(path)

    def _stage(self, upload: Upload) -> Writer:
        return _FileWriter(upload, self._locate(upload.handle), self._locate(upload.url))

    def _place(self, upload: Upload, replacing: str | None) -> None:
        staged, path = self._locate(upload.handle), self._locate(upload.url)
        with _explained("write", upload.url), contextlib.suppress(FileExistsError):
            if replacing is not None and os.path.lexists(path):
                with _held(path, replacing):
                    os.replace(staged, path)
            elif os.path.lexists(staged):  # An aborted upload must not leave folders behind.
                _make_folders(path)
                _link(staged, path)

    def _settle(self, upload: Upload) -> bool:
        entry = self.stat(upload.url)
        if entry is None or entry.etag != upload.tags[0]:
            return False
        with _explained("write", upload.url):
            _sync_folder(self._locate(upload.url))
        return True


class _Range(io.RawIOBase):
    def __init__(
        self, url: str, file: io.FileIO, start: int, end: int | None, etag: str | None
    ) -> None:
        self._url, self._file, self._end, self._etag = url, file, end, etag
        self._position = file.seek(start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        room = None if self._end is None else max(0, self._end - self._position)
        with _explained("read", self._url):
            count = self._file.readinto(memoryview(buffer)[:room]) or 0
        # Checked after every read, because a file can be rewritten in place.
        if self._etag is not None and etag_of(os.fstat(self._file.fileno())) != self._etag:
            raise Conflict.changed(self._url)
        self._position += count
        return count

    def readall(self) -> bytes:
        size = os.fstat(self._file.fileno()).st_size - self._position
        if self._end is not None:
            size = min(size, self._end - self._position)
        return b"".join(iter(lambda: self.read(max(size, 1)), b""))

    def close(self) -> None:
        self._file.close()
        super().close()


class _FileWriter(Writer):
    _file: BinaryIO | None = None

    def __init__(self, upload: Upload, staged: str, path: str) -> None:
        self._upload, self._staged, self._path = upload, staged, path
        with _explained("write", upload.url):
            os.makedirs(os.path.dirname(staged), exist_ok=True)
            self._file = open(staged, "xb")  # noqa: SIM115

    def write(self, data: "ReadableBuffer", /) -> int:
        assert self._file is not None
        with _explained("write", self._upload.url):
            count = self._file.write(data)
        self.size += count
        return count

    def finish(self) -> Upload:
        etag = self._seal(durable=True)
        return Upload(
            self._upload.url, self._upload.attempt, self.size, self._upload.handle, [etag]
        )

    def save(self, *, durable: bool) -> Entry:
        etag = self._seal(durable=durable)
        with _explained("write", self._upload.url):
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            os.replace(self._staged, self._path)
            if durable:
                _sync_folder(self._path)
            changed_ns = os.stat(self._path).st_ctime_ns
        return Entry(self._upload.url, self.size, etag, changed_ns=changed_ns)

    def _seal(self, *, durable: bool) -> str:
        assert self._file is not None
        with _explained("write", self._upload.url), self._file as file:
            file.flush()
            if durable:
                os.fsync(file.fileno())
            etag = etag_of(os.fstat(file.fileno()))
        self._file = None
        return etag

    def close(self) -> None:
        if self._file is not None:
            _unlink(self._staged)
            with contextlib.suppress(OSError):
                self._file.close()
            self._file = None
        super().close()


@contextlib.contextmanager
def _held(path: str, etag: str | None) -> Iterator[None]:
    """Hold off other conditional writers while the file with this ETag is replaced or removed."""
    with contextlib.ExitStack() as stack:
        if etag is not None:
            try:
                # NFS locks only what is open for writing.
                file = stack.enter_context(open(path, "r+b" if os.access(path, os.W_OK) else "rb"))
                fcntl.flock(file, fcntl.LOCK_EX)
                unchanged = etag_of(os.stat(path)) == etag
            except FileNotFoundError:
                unchanged = False
            if not unchanged:
                raise Conflict(f"{path} was changed by someone else")
        yield


def _link(staged: str, path: str) -> None:
    try:
        os.link(staged, path)
    except OSError as error:
        if error.errno in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise StoreError(
                f"cannot write {path}: its file system has no hard links, which an exact commit "
                "needs; put the output and `storage.scratch` on another, or in a bucket"
            ) from None
        raise


def _make_folders(path: str) -> None:
    """Make the folders above a file, so that they outlast a crash."""
    folder = os.path.dirname(path)
    if not os.path.isdir(folder):
        _make_folders(folder)
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder)
        _sync_folder(folder)


def _sync_folder(path: str) -> None:
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _unlink(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
