"""Trying, on one small file, every behaviour of a store that the commit rests on.

A store that ignored a condition would let two writers both believe that they had won, and nothing
would show it until an output was wrong. So each run finds out at its start.
"""

from collections.abc import Callable

import msgspec

from podfold.errors import Conflict, StoreError
from podfold.protocol.products import Upload
from podfold.store.committing import CONDITIONS_REMEDY, Store


class Traits(msgspec.Struct, frozen=True):
    """What a store may lack and still be used. The coordinator then looks before it acts."""

    conditional_deletes: bool = False
    refuses_if_match_on_missing: bool = False


def probe(store: Store, url: str, root: str) -> Traits:
    """`url` is a file that nobody else uses, below the output or scratch `root`.

    If it raises, the file is left for the run's clean-up.
    """
    stale = store.put(url, b"first")
    _require_refusal(url, "If-None-Match on writes", lambda: store.put(url, b"x", if_absent=True))
    if (current := _replace(store, url, b"second", stale)) is None:
        raise _lacking(url, "refuses a write whose If-Match is right")
    _require_refusal(url, "If-Match on writes", lambda: store.put(url, b"x", if_match=stale))
    loser, winner = _upload(store, url, b"loser"), _upload(store, url, b"winner")
    try:
        _probe_uploads(store, root, loser, winner, stale, current)
    finally:
        # Some stores keep a staged copy in the output's folder, even of a published upload. A
        # coordinator that wakes here after it has lost the lease may not clean that folder.
        store.abort(loser)
        store.abort(winner)

    store.delete(url, if_match=stale)
    conditional_deletes = store.stat(url) is not None
    store.delete(url)
    if not (refuses := _replace(store, url, b"x", current) is None):
        store.delete(url)
    return Traits(conditional_deletes, refuses)


def _replace(store: Store, url: str, data: bytes, etag: str) -> str | None:
    """The new ETag, or None if the store has refused."""
    try:
        return store.put(url, data, if_match=etag)
    except Conflict:
        # An SDK repeats a write whose answer was lost, and the repeat meets the first one's file.
        file = store.stat(url)
        return file.etag if file and store.read(url) == data else None


def _probe_uploads(
    store: Store, root: str, loser: Upload, winner: Upload, stale: str, current: str
) -> None:
    url = loser.url
    listed = {upload.handle: upload for upload in store.uploads(root)}
    if loser.handle not in listed:
        raise _lacking(url, "does not list unfinished uploads")
    _require_refusal(url, "If-None-Match when it completes an upload", lambda: store.publish(loser))
    _require_refusal(
        url, "If-Match when it completes an upload", lambda: store.publish(loser, replacing=stale)
    )
    store.abort(listed[loser.handle])
    if not _refuses(lambda: store.publish(loser, replacing=current)):
        raise _lacking(url, "completes an upload that was aborted")
    if _refuses(lambda: store.publish(winner, replacing=current)):
        raise _lacking(url, "refuses to complete an upload whose If-Match is right")


def _upload(store: Store, url: str, data: bytes) -> Upload:
    with store.create(url, "probe") as writer:
        writer.write(data)
        return writer.finish()


def _refuses(call: Callable[[], object]) -> bool:
    try:
        call()
    except Conflict:
        return True
    return False


def _require_refusal(url: str, condition: str, call: Callable[[], object]) -> None:
    if not _refuses(call):
        raise _lacking(url, f"ignores {condition}")


def _lacking(url: str, fault: str) -> StoreError:
    bucket = "/".join(url.split("/")[:3])
    return StoreError(
        f"the store of {bucket} {fault}, so it cannot hold the output or the scratch of an exact "
        f"commit; {CONDITIONS_REMEDY}"
    )
