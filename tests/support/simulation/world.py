"""Simulated time, and a store in memory."""

import heapq
import io
import itertools
import random
from collections import Counter

from podfold.errors import Conflict, NotFound, StoreUnavailable
from podfold.protocol.pieces import Entry
from podfold.protocol.products import Upload
from podfold.store import Store, Writer


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.time = 1000.0
        self.store = MemoryStore()
        self.outage_until = 0
        self.stormy_until = 0  # Till then messages are lost, repeated and delayed.
        self.swept = set()  # runs whose clean-up has begun, or that have ended without one
        self.late_writes = set()  # the URLs and upload handles that came after their run's sweep
        self._events = []
        self._order = itertools.count()

    def after(self, seconds, action, *args):
        heapq.heappush(self._events, (self.time + seconds, next(self._order), action, args))

    def send(self, action, *args):
        if self.time >= self.stormy_until:
            self.after(0.001, action, *args)
            return
        for _ in range(self.random.choice([0, 1, 1, 2])):
            self.after(self.random.choice([0.001, 0.001, 0.5, 5]), action, *args)

    def run(self, seconds):
        end, events = self.time + seconds, self._events
        while events and self.time < end:
            self.time, _, action, args = heapq.heappop(events)
            action(*args)

    def note_write(self, run_id, name):
        if run_id in self.swept:
            self.late_writes.add(name)

    def check_store(self):
        if self.time < self.outage_until:
            raise StoreUnavailable("the store is down")


class MemoryStore(Store):
    """Each call is atomic. `on_change` sees every URL that changes.

    As on AWS, an upload cannot be published if its URL was written or deleted after it began.
    With `ignores_conditions_on_deletes` it is like MinIO, where a delete that is held up on its way
    removes whatever has the name when it arrives.
    """

    def __init__(self):
        self.ignores_conditions_on_deletes = False
        self.files = {}
        self.staged = {}
        self.on_change = lambda url: None
        self.serials = itertools.count()
        self.writes = Counter()  # by URL

    def _etag(self, url):
        return self.files[url][1] if url in self.files else None

    def stat(self, url):
        return Entry(url, len(self.files[url][0]), self._etag(url)) if url in self.files else None

    def list(self, folder):
        prefix = f"{folder.rstrip('/')}/"
        return [self.stat(url) for url in self.files if url.startswith(prefix)]

    def list_level(self, folder):
        prefix = f"{folder.rstrip('/')}/"
        found = {}
        for file in self.list(folder):
            name, slash, _ = file.url.removeprefix(prefix).partition("/")
            found[name] = f"{prefix}{name}/" if slash else file
        return [*found.values()]

    def open(self, url, start=0, end=None, *, etag=None):
        if url not in self.files:
            raise NotFound(url)
        if etag not in (None, self._etag(url)):
            raise Conflict(url)
        return io.BytesIO(self.files[url][0][start:end])

    def put(self, url, data, *, if_absent=False, if_match=None):
        if (if_absent or if_match) and self._etag(url) != if_match:
            raise Conflict(url)
        self.files[url] = (data, str(next(self.serials)))
        self.writes[url] += 1
        self.on_change(url)
        return self._etag(url)

    def delete(self, url, *, if_match=None):
        if url not in self.files:
            self.writes[url] += 1  # The worst case: a store that counts this as a delete.
        elif self.ignores_conditions_on_deletes or if_match in (None, self._etag(url)):
            self.writes[url] += 1
            del self.files[url]
            self.on_change(url)

    def remove_folder(self, folder):
        for entry in self.list(folder):
            self.delete(entry.url)

    def prune(self, folder, *, subfolders):
        pass

    def create(self, url, attempt, *, root=None):
        return _MemoryWriter(self, url, attempt)

    def publish(self, upload, *, replacing=None):
        if self._etag(upload.url) == upload.handle:
            return
        if upload.handle not in self.staged or self._etag(upload.url) != replacing:
            raise Conflict(f"{upload.url} is not the file that this run wrote")
        _, data, writes_before = self.staged[upload.handle]
        if writes_before != self.writes[upload.url]:
            raise Conflict(f"{upload.url} was written or deleted since its upload began")
        del self.staged[upload.handle]
        self.files[upload.url] = (data, upload.handle)
        self.writes[upload.url] += 1
        self.on_change(upload.url)

    def uploads(self, folder):
        below = [each for each in self.staged.items() if each[1][0].startswith(f"{folder}/")]
        return [Upload(url, "", 0, handle, []) for handle, (url, *_) in below]

    def abort(self, upload):
        self.staged.pop(upload.handle, None)


class _MemoryWriter(Writer):
    def __init__(self, store, url, attempt):
        self._store, self._url, self._attempt, self._data = store, url, attempt, b""
        self._writes_before = store.writes[url]
        self.on_finish = lambda handle: None

    def write(self, data):
        self._data += data
        return len(data)

    def finish(self):
        handle = str(next(self._store.serials))
        self._store.staged[handle] = (self._url, self._data, self._writes_before)
        self.on_finish(handle)
        return Upload(self._url, self._attempt, len(self._data), handle, [])

    def save(self, *, durable):
        self._store.put(self._url, self._data)
        return self._store.stat(self._url)
